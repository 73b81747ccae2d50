//! The report as text.

use outfitter_api::brief_list;
use outfitter_api::{Phase, RolloutPhase};

use super::report::{Component, Report, Row, Service};
use crate::client::terminal::{Cell, Page, Style};

/// Above this many clusters, those in the same state share a row.
const ROW_LIMIT: usize = 20;
const PROBLEM_LIMIT: usize = 10;

pub(super) fn show(report: &Report, wide: bool, page: &mut Page) {
    if report.services.is_empty() {
        page.line(Style::Plain, "No services or add-ons found.");
    }
    for service in &report.services {
        page.gap()
            .add(Style::Bold, format!("{}/{}", service.namespace, service.name))
            .add(Style::Plain, format!(": {}", service.reason));
        page.line(
            Style::Plain,
            service
                .counts
                .map(|counts| format!(", {} of {} clusters ready", counts.ready, counts.matched))
                .unwrap_or_default(),
        );
        if let Some(rollout) = service
            .rollout
            .as_ref()
            .filter(|rollout| [RolloutPhase::Progressing, RolloutPhase::Soaking].contains(&rollout.phase))
        {
            page.line(Style::Busy, format!("wave {}: {}", rollout.wave, rollout.message));
        }
        grid(service, wide, page);
    }
    let shown = if wide { usize::MAX } else { PROBLEM_LIMIT };
    for problem in report.problems.iter().take(shown) {
        let place =
            if problem.clusters.is_empty() { String::new() } else { format!(" on {}", brief_list(&problem.clusters)) };
        page.gap()
            .add(Style::Bad, problem.reason.as_str())
            .line(Style::Plain, format!(": {}/{}{place}", problem.namespace, problem.subject));
        page.line(Style::Plain, format!("  {}", problem.message))
            .add(Style::Bold, "  next: ")
            .line(Style::Plain, &problem.next);
    }
    if report.problems.len() > shown {
        page.gap()
            .line(Style::Faint, format!("and {} more problems; -o wide shows all", report.problems.len() - shown));
    }
}

fn cell(component: Option<&Component>) -> Cell {
    match component.filter(|component| component.phase != Phase::Absent) {
        None => (Style::Faint, "-".into()),
        Some(Component { phase, version, .. }) => {
            let style = if phase.is_failing() {
                Style::Bad
            } else if phase.is_settled() {
                Style::Good
            } else {
                Style::Busy
            };
            (style, format!("{version} {phase:?}").trim_start().into())
        }
    }
}

fn grid(service: &Service, wide: bool, page: &mut Page) {
    let (mut columns, mut groups) = (Vec::<&String>::new(), Vec::<(&Row, Vec<&String>)>::new());
    let is_brief = !wide && service.clusters.len() > ROW_LIMIT;
    for row in &service.clusters {
        for Component { name, .. } in &row.components {
            columns.extend((!columns.contains(&name)).then_some(name));
        }
        match groups
            .iter_mut()
            .find(|(like, _)| is_brief && (like.note, &like.components) == (row.note, &row.components))
        {
            Some((_, names)) => names.push(&row.name),
            None => groups.push((row, vec![&row.name])),
        }
    }
    groups.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
    let hidden: usize = groups
        .split_off(groups.len().min(if wide { usize::MAX } else { ROW_LIMIT }))
        .iter()
        .map(|(_, names)| names.len())
        .sum();
    let heading = ["cluster"]
        .into_iter()
        .chain(columns.iter().map(|name| name.as_str()))
        .map(|name| (Style::Bold, name.to_uppercase()));
    let mut rows = vec![heading.collect::<Vec<_>>()];
    for (row, names) in &groups {
        let name =
            if row.note.is_empty() { brief_list(names) } else { format!("{} ({})", brief_list(names), row.note) };
        let cells =
            columns.iter().map(|column| cell(row.components.iter().find(|component| component.name == **column)));
        rows.push([(Style::Plain, name)].into_iter().chain(cells).collect());
    }
    if !groups.is_empty() {
        page.table(&rows);
    }
    if hidden > 0 {
        page.line(Style::Faint, format!("and {hidden} more clusters; -o wide shows all"));
    }
}
