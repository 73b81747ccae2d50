//! Finding what others have changed or deleted.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, DriftPolicy, IgnoreRule, ObjectRef, Reason, brief_list};
use outfitter_plan::Manifest;
use outfitter_remote::{CallError, Connection};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Writer,
    difference::{covers, differences, overwrite, owners},
    filled_in::placeholders,
    managers::is_shared,
};
use crate::{Attempt, monitor::health};

pub(crate) fn ignored_paths<'a>(rules: &'a [IgnoreRule], id: &'a ObjectRef) -> impl Iterator<Item = &'a String> {
    let applies = |rule: &&IgnoreRule| {
        (rule.kind.is_empty() || rule.kind == id.kind) && (rule.name.is_empty() || rule.name == id.name)
    };
    rules.iter().filter(applies).flat_map(|rule| &rule.paths)
}

/// Whether someone other than `manager` has changed the field at `pointer` from what was `applied`, or owns it too.
pub(crate) fn is_changed_by_others(live: &Value, applied: &Value, pointer: &str, manager: &str) -> bool {
    let [now, then] = [live, applied].map(|object| object.pointer(pointer).unwrap_or(&Value::Null));
    !covers(now, then) || owners(live, pointer).any(|owner| owner != manager)
}

/// `wanted` with its ignored fields, and those that a controller has filled in, as they are in `live`. Applying it leaves
/// them alone.
pub(crate) fn with_ignored_fields(
    mut wanted: Manifest,
    live: Option<&Value>,
    rules: &[IgnoreRule],
    writer: Writer,
) -> Manifest {
    let Some(live) = live else { return wanted };
    let mut filled = placeholders(&wanted);
    filled.retain(|pointer| owners(live, pointer).any(|owner| owner != writer.manager()));
    for pointer in ignored_paths(rules, &wanted.id).chain(&filled) {
        overwrite(&mut wanted.body, pointer, live.pointer(pointer));
    }
    wanted
}

/// Where applying `wanted` would change `live`. In doubt the server is asked by a dry run, since only it knows that
/// `0.5` is `500m`, and what its webhooks do.
pub(crate) async fn changed_paths(
    connection: &Connection,
    wanted: &Manifest,
    live: &Value,
    writer: Writer,
) -> Result<Vec<String>, CallError> {
    if covers(live, &wanted.body) && (writer == Writer::HelmClientSide || !is_shared(live, writer.manager())) {
        return Ok(Vec::new());
    }
    let applied = writer.dry_run(connection, wanted).await?;
    let is_set = |path: &str| wanted.body.pointer(path).is_some_and(|value| !value.is_null());
    // A webhook may stamp each write.
    let is_stamp = |path: &str| path.contains("/metadata/") && applied.pointer(path).is_some();
    let mut paths = differences(live, &applied);
    paths.retain(|path| is_set(path) || (writer != Writer::HelmClientSide && !is_stamp(path)));
    Ok(paths)
}

/// Without a namespace if its kind has none.
fn as_served(id: &ObjectRef, live: &Value) -> ObjectRef {
    ObjectRef { namespace: live["metadata"]["namespace"].as_str().unwrap_or_default().into(), ..id.clone() }
}

/// The others who have these places.
fn managers<'a>(live: &'a Value, paths: &[String], writer: Writer) -> Vec<&'a str> {
    let all = paths.iter().flat_map(|path| owners(live, path)).filter(|owner| *owner != writer.manager());
    Vec::from_iter(BTreeSet::from_iter(all))
}

/// What has drifted, in words that give places and never values.
#[derive(Default)]
pub(crate) struct DriftReport {
    found: Vec<String>,
    /// What is not put back, or not yet.
    standing: Vec<String>,
}

impl DriftReport {
    /// Notes how the object has drifted. If it is to be put back, returns the places: none for one that is missing.
    pub(crate) async fn check(
        &mut self,
        at: &Attempt<'_>,
        (wanted, live): (&Manifest, Option<&Value>),
        writer: Writer,
        policy: DriftPolicy,
    ) -> Result<Option<Vec<String>>, Cause> {
        let id = &wanted.id;
        let paths = match live {
            // The cluster has removed its version of the API since, and perhaps its kind.
            Some(live) if live["apiVersion"] != id.api_version => return Ok(None),
            None if health::expires(wanted) || (id.is_in_passing_version() && !at.connection.serves(id).await?) => {
                return Ok(None);
            }
            None => Vec::new(),
            Some(live) => match changed_paths(at.connection, wanted, live, writer).await {
                Err(error) if error.has_code(422) => {
                    self.standing
                        .push(format!("{} was changed in a way that the cluster refuses to undo", as_served(id, live)));
                    at.monitor.leave(id);
                    return Ok(None);
                }
                Ok(paths) if paths.is_empty() => return Ok(None),
                outcome => outcome.map_err(|error| error.about(id))?,
            },
        };
        let (name, others) =
            live.map_or((id.clone(), Vec::new()), |live| (as_served(id, live), managers(live, &paths, writer)));
        let by = if others.is_empty() { String::new() } else { format!(" by {}", others.join(" and ")) };
        let what = if paths.is_empty() { "deleted".into() } else { format!("changed at {}{by}", brief_list(&paths)) };
        let may_be_a_fight =
            policy == DriftPolicy::Correct && !others.iter().any(|manager| manager.starts_with("kubectl"));
        let pause = may_be_a_fight.then(|| at.corrections.pause(id, &paths, Instant::now())).flatten();
        match pause {
            None => self.found.push(format!("{name} was {what}")),
            Some(pause) if paths.is_empty() => self.standing.push(format!("{name} keeps being deleted, and is put back after a pause of {pause:?}")),
            Some(pause) => self.standing.push(format!(
                "{name} keeps being {what}, and is put back after a pause of {pause:?}; to leave it so, add to drift.ignore: {}",
                json!({"kind": id.kind, "name": id.name, "paths": paths})
            )),
        }
        let is_put_back = policy == DriftPolicy::Correct && pause.is_none();
        if !is_put_back {
            at.monitor.leave(id);
        }
        Ok(is_put_back.then_some(paths))
    }

    pub(crate) fn add(&mut self, finding: String) {
        self.found.push(finding);
    }

    /// For a change that writes each object anew, and so leaves nothing standing.
    pub(crate) fn overwritten(&mut self) {
        self.standing.clear();
    }

    /// `policy` says whether the findings have been put right.
    pub(crate) fn note(&self, policy: DriftPolicy) -> Option<Cause> {
        let drifted = |list: Vec<&String>| (!list.is_empty()).then(|| Cause::uncut(Reason::Drifted, brief_list(list)));
        match policy {
            DriftPolicy::Correct if !self.found.is_empty() => {
                let message = format!("{}; put back at {:.0}", brief_list(&self.found), Timestamp::now());
                drifted(self.standing.iter().collect()).or(Some(Cause::uncut(Reason::DriftCorrected, message)))
            }
            DriftPolicy::Correct | DriftPolicy::Report => drifted(self.standing.iter().chain(&self.found).collect()),
            DriftPolicy::Ignore => None,
        }
    }
}
