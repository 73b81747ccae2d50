//! Finding what others have changed or deleted.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, DriftPolicy, IgnoreRule, ObjectRef};
use outfitter_plan::Manifest;
use serde_json::Value;

pub(crate) use super::difference::{covers, overwrite, owners};
use super::{difference::differences, failed, health};
use crate::{
    addons::{DRIFT_CORRECTED, DRIFTED},
    connection::{Connection, Patch},
    context::brief_list,
};

pub(crate) fn ignored_paths<'a>(rules: &'a [IgnoreRule], id: &'a ObjectRef) -> impl Iterator<Item = &'a String> {
    let applies = |rule: &&IgnoreRule| {
        (rule.kind.is_empty() || rule.kind == id.kind) && (rule.name.is_empty() || rule.name == id.name)
    };
    rules.iter().filter(applies).flat_map(|rule| &rule.paths)
}

/// Whether someone other than `manager` has changed the field at `pointer` from what was `applied`, or owns it too.
pub(crate) fn is_taken(live: &Value, applied: &Value, pointer: &str, manager: &str) -> bool {
    let [now, then] = [live, applied].map(|object| object.pointer(pointer).unwrap_or(&Value::Null));
    !covers(now, then) || owners(live, pointer).any(|owner| owner != manager)
}

/// `wanted` with its ignored fields as they are in `live`, so that applying it leaves them alone.
pub(crate) fn yielding(mut wanted: Manifest, live: Option<&Value>, rules: &[IgnoreRule]) -> Manifest {
    if let Some(live) = live {
        ignored_paths(rules, &wanted.id)
            .for_each(|pointer| overwrite(&mut wanted.body, pointer, live.pointer(pointer)));
    }
    wanted
}

/// Where applying `wanted` would change `live`. In doubt the server is asked by a dry run, since only it knows that
/// `0.5` is `500m`, and what its webhooks do.
pub(crate) async fn changed_paths(
    connection: &Connection,
    wanted: &Manifest,
    live: &Value,
    manager: &str,
) -> Result<Vec<String>, Cause> {
    let mut found = Vec::new();
    if !covers(live, &wanted.body) {
        let applied = connection.patch(&wanted.id, Patch::Apply { manager, dry_run: true }, &wanted.body).await;
        differences(live, &applied.map_err(|error| failed(&wanted.id, error))?, "", &mut found);
    }
    Ok(found)
}

/// What has drifted, in words that give places and never values.
#[derive(Default)]
pub(crate) struct Findings(Vec<String>);

impl Findings {
    /// Whether the object has drifted.
    pub(crate) async fn examine(
        &mut self,
        connection: &Connection,
        wanted: &Manifest,
        live: Option<&Value>,
        manager: &str,
    ) -> Result<bool, Cause> {
        let Some(live) = live else {
            let missed = !health::expires(wanted);
            self.0.extend(missed.then(|| format!("{} was deleted", wanted.id)));
            return Ok(missed);
        };
        let paths = changed_paths(connection, wanted, live, manager).await?;
        let mut others: Vec<_> =
            paths.iter().flat_map(|path| owners(live, path)).filter(|owner| *owner != manager).collect();
        others.sort_unstable();
        others.dedup();
        let by = if others.is_empty() { String::new() } else { format!(" by {}", others.join(" and ")) };
        self.0.extend((!paths.is_empty()).then(|| format!("{} was changed at {}{by}", wanted.id, brief_list(&paths))));
        Ok(!paths.is_empty())
    }

    pub(crate) fn add(&mut self, finding: String) {
        self.0.push(finding);
    }

    /// `policy` says whether the findings have been put right.
    pub(crate) fn note(&self, policy: DriftPolicy) -> Option<Cause> {
        let list = brief_list(&self.0);
        match policy {
            _ if self.0.is_empty() => None,
            DriftPolicy::Correct => Some(Cause {
                reason: DRIFT_CORRECTED.into(),
                message: format!("{list}; put back at {:.0}", Timestamp::now()),
            }),
            DriftPolicy::Report => Some(Cause { reason: DRIFTED.into(), message: list }),
            DriftPolicy::Ignore => None,
        }
    }
}
