//! Finding what others have changed or deleted.

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, DriftPolicy, IgnoreRule, ObjectRef, Reason, brief_list};
use outfitter_plan::Manifest;
use outfitter_remote::{CallError, Connection};
use serde_json::Value;

use super::{
    Writer,
    difference::{covers, differences, overwrite, owners},
    filled_in::placeholders,
    health,
    managers::is_shared,
};
use crate::Attempt;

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

/// What has drifted, in words that give places and never values.
#[derive(Default)]
pub(crate) struct DriftReport {
    found: Vec<String>,
    /// What no policy puts back.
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
            None => {
                self.add(format!("{id} was deleted"));
                Vec::new()
            }
            Some(live) => match self.changes(at, wanted, live, writer, policy).await? {
                paths if paths.is_empty() => return Ok(None),
                paths => paths,
            },
        };
        Ok((policy == DriftPolicy::Correct).then_some(paths))
    }

    /// The places that are worth putting back.
    async fn changes(
        &mut self,
        at: &Attempt<'_>,
        wanted: &Manifest,
        live: &Value,
        writer: Writer,
        policy: DriftPolicy,
    ) -> Result<Vec<String>, Cause> {
        let namespace = live["metadata"]["namespace"].as_str().unwrap_or_default().into();
        let id = &ObjectRef { namespace, ..wanted.id.clone() };
        let paths = match changed_paths(at.connection, wanted, live, writer).await {
            Err(error) if error.has_code(422) => {
                self.standing.push(format!("{id} was changed in a way that the cluster refuses to undo"));
                return Ok(Vec::new());
            }
            outcome => outcome.map_err(|error| error.about(id))?,
        };
        let mut others: Vec<_> =
            paths.iter().flat_map(|path| owners(live, path)).filter(|owner| *owner != writer.manager()).collect();
        others.sort_unstable();
        others.dedup();
        let by = if others.is_empty() { String::new() } else { format!(" by {}", others.join(" and ")) };
        let is_by_hand = others.iter().any(|manager| manager.starts_with("kubectl"));
        if policy == DriftPolicy::Correct && at.corrections.are_in_vain(id, &paths) && !is_by_hand {
            let places = brief_list(&paths);
            self.standing
                .push(format!("{id} keeps being changed at {places}{by}, and is left so; add that to drift.ignore"));
            return Ok(Vec::new());
        }
        self.found.extend((!paths.is_empty()).then(|| format!("{id} was changed at {}{by}", brief_list(&paths))));
        Ok(paths)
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
                Some(Cause::uncut(Reason::DriftCorrected, message))
            }
            DriftPolicy::Correct | DriftPolicy::Report => drifted(self.standing.iter().chain(&self.found).collect()),
            DriftPolicy::Ignore => None,
        }
    }
}
