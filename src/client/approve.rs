//! `outfitter approve`.

use std::io::IsTerminal;

use anyhow::{Result, bail};
use http::Method;
use outfitter_api::{APPROVE_REMOVAL, APPROVE_WAVE, ManagedService, ManagedServiceSpec};
use serde_json::json;

use super::{
    ServiceFlags, path,
    terminal::{Page, Style},
    title,
};

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    services: ServiceFlags,
    /// Approve all that is shown, without asking.
    #[arg(short, long)]
    yes: bool,
    /// Approve only what has this token, without asking.
    #[arg(long, conflicts_with = "yes")]
    token: Option<String>,
}

struct Hold<'a> {
    annotation: &'static str,
    token: &'a str,
    what: String,
}

fn holds(service: &ManagedService) -> impl Iterator<Item = Hold<'_>> {
    let removal = service.status.held_removal.as_ref().map(|held| {
        let more = Some(held.count as usize)
            .filter(|count| *count > held.clusters.len())
            .map(|count| format!(" and {} more", count - held.clusters.len()));
        let what = format!(
            "uninstall {} from {} clusters: {}{}",
            held.components.join(", "),
            held.count,
            held.clusters.join(", "),
            more.unwrap_or_default()
        );
        Hold { annotation: APPROVE_REMOVAL, token: &held.token, what }
    });
    let wave = service.status.rollout.as_ref().filter(|rollout| !rollout.progress.token.is_empty()).map(|rollout| {
        let what = format!("start the wave {} of revision {}", rollout.progress.wave, rollout.revision.id);
        Hold { annotation: APPROVE_WAVE, token: &rollout.progress.token, what }
    });
    removal.into_iter().chain(wave)
}

fn is_confirmed() -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        bail!("nothing was approved; outside a terminal, give --yes or --token");
    }
    Page::new().add(Style::Bold, "Approve? [y/N] ").print()?;
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(flags: Flags) -> Result<()> {
    let hub = flags.services.hub.connect().await?;
    let services = hub.services(&flags.services).await?;
    let mut all: Vec<_> = services.iter().flat_map(|service| holds(service).map(move |hold| (service, hold))).collect();
    all.retain(|(_, hold)| flags.token.as_ref().is_none_or(|token| token == hold.token));
    match (all.is_empty(), &flags.token) {
        (true, Some(token)) => bail!("nothing is held with the token {token:?}; what is held may have changed"),
        (true, None) => return Ok(Page::new().line(Style::Plain, "Nothing is held.").print()?),
        _ => {}
    }
    for (service, Hold { what, token, .. }) in &all {
        Page::new()
            .add(Style::Bold, title(service))
            .add(Style::Plain, format!(" waits to {what} "))
            .line(Style::Faint, format!("(token {token})"))
            .print()?;
    }
    if !flags.yes && flags.token.is_none() && !is_confirmed()? {
        bail!("nothing was approved");
    }
    // The token stands for what was shown, so a change meanwhile is not approved.
    for (service, Hold { annotation, token, .. }) in all {
        let path =
            format!("{}/{}", path::<ManagedServiceSpec>(Some(&service.metadata.namespace)), service.metadata.name);
        let patch = json!({"metadata": {"annotations": {annotation: token}}});
        hub.send(Method::PATCH, &path, Some(("application/merge-patch+json", &patch))).await?;
        Page::new().line(Style::Good, format!("{} approved", title(service))).print()?;
    }
    Ok(())
}
