//! Finding what others have changed or deleted.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, DriftPolicy, IgnoreRule, ObjectRef, Reason, brief_list};
use outfitter_plan::Manifest;
use outfitter_remote::{Connection, Patch};
use serde_json::Value;

use super::{
    difference::{covers, differences, overwrite, owners},
    health,
    managers::is_shared,
};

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

/// `wanted` with its ignored fields as they are in `live`, so that applying it leaves them alone.
pub(crate) fn with_ignored_fields(mut wanted: Manifest, live: Option<&Value>, rules: &[IgnoreRule]) -> Manifest {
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
    if covers(live, &wanted.body) && !is_shared(live, manager) {
        return Ok(Vec::new());
    }
    let applied = connection.patch(&wanted.id, Patch::Apply { manager, dry_run: true }, &wanted.body).await?;
    Ok(differences(live, &applied))
}

/// What has drifted, in words that give places and never values.
#[derive(Default)]
pub(crate) struct DriftReport(Vec<String>);

impl DriftReport {
    /// Whether the object has drifted.
    pub(crate) async fn check(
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
                reason: Reason::DriftCorrected,
                message: format!("{list}; put back at {:.0}", Timestamp::now()),
            }),
            DriftPolicy::Report => Some(Cause { reason: Reason::Drifted, message: list }),
            DriftPolicy::Ignore => None,
        }
    }
}
