//! ListOptions, DeleteOptions and the options of writes.

use std::time::Duration;

use serde::Deserialize;

use super::{query::Query, request::Target};
use crate::{
    document::Document,
    error::{ApiError, FieldError, FieldReason},
    fields::manager_name,
    registry::{Deletion, Freshness, Propagation, Selection, Start},
    selector::FieldSelector,
    write::FieldValidation,
};

fn forbidden(path: &str, why: &str) -> FieldError {
    FieldError::new(FieldReason::Forbidden, path, why)
}

/// Unset and `0` both allow the latest state.
fn version(query: &Query) -> Result<Option<u64>, ApiError> {
    Ok(query.parsed("resourceVersion")?.filter(|version| *version != 0))
}

pub(super) fn get_freshness(query: &Query) -> Result<Freshness, ApiError> {
    Ok(version(query)?.map_or(Freshness::Latest, Freshness::AtLeast))
}

fn selection(target: &Target) -> Result<Selection, ApiError> {
    let Target { access, query, .. } = target;
    let mut fields: FieldSelector = query.parsed("fieldSelector")?.unwrap_or_default();
    if target.single {
        fields.require_name(&access.name);
    }
    let namespace = (!access.namespace.is_empty()).then(|| access.namespace.clone());
    Ok(Selection { namespace, labels: query.parsed("labelSelector")?.unwrap_or_default(), fields })
}

pub(super) struct ListOptions<'a> {
    pub(super) selection: Selection,
    pub(super) freshness: Freshness,
    pub(super) limit: Option<usize>,
    pub(super) continue_token: Option<&'a str>,
}

impl<'a> ListOptions<'a> {
    pub(super) fn parse(target: &'a Target) -> Result<Self, ApiError> {
        const MATCH: &str = "resourceVersionMatch";
        let query = &target.query;
        let selection = selection(target)?;
        let limit =
            query.parsed::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0);
        let (matching, continue_token) = (query.text(MATCH), query.text("continue"));

        let mut faults = Vec::new();
        if let Some(matching) = matching {
            if query.text("resourceVersion").is_none() {
                faults.push(forbidden(MATCH, "resourceVersionMatch is forbidden unless resourceVersion is provided"));
            }
            if continue_token.is_some() {
                faults.push(forbidden(MATCH, "resourceVersionMatch is forbidden when continue is provided"));
            }
            if !["Exact", "NotOlderThan"].contains(&matching) {
                faults.push(FieldError::unsupported(MATCH, matching, &["Exact", "NotOlderThan", ""]));
            }
            if matching == "Exact" && query.text("resourceVersion") == Some("0") {
                faults.push(forbidden(MATCH, "resourceVersionMatch \"exact\" is forbidden for resourceVersion \"0\""));
            }
        }
        if query.flag("sendInitialEvents").is_some() {
            faults.push(forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list"));
        }
        ApiError::check_options("ListOptions", &faults)?;

        let freshness = match (version(query)?, matching) {
            (Some(_), _) if continue_token.is_some() => {
                return Err(ApiError::bad_request("specifying resource version is not allowed when using continue"));
            }
            (None, _) => Freshness::Latest,
            (Some(version), Some("Exact")) => Freshness::Exactly(version),
            (Some(version), None) if limit.is_some() => Freshness::Exactly(version),
            (Some(version), _) => Freshness::AtLeast(version),
        };
        Ok(Self { selection, freshness, limit, continue_token })
    }
}

pub(super) struct WatchOptions {
    pub(super) selection: Selection,
    pub(super) start: Start,
    pub(super) bookmarks: bool,
    pub(super) timeout: Duration,
}

impl WatchOptions {
    pub(super) fn parse(target: &Target) -> Result<Self, ApiError> {
        const MATCH: &str = "resourceVersionMatch";
        let query = &target.query;
        let selection = selection(target)?;
        let (initial_events, matching) = (query.flag("sendInitialEvents"), query.text(MATCH));

        let mut faults = Vec::new();
        if initial_events.is_some() && matching != Some("NotOlderThan") {
            faults.push(forbidden(MATCH, "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan"));
        }
        if let Some(matching) = matching {
            if initial_events.is_none() {
                faults.push(forbidden(
                    MATCH,
                    "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
                ));
            }
            if matching != "NotOlderThan" {
                faults.push(FieldError::unsupported(MATCH, matching, &["NotOlderThan"]));
            }
            if query.text("continue").is_some() {
                faults.push(forbidden(MATCH, "resourceVersionMatch is forbidden when continue is provided"));
            }
        }
        ApiError::check_options("ListOptions", &faults)?;

        let start = match (initial_events, version(query)?) {
            (Some(true), _) | (None, None) => Start::Everything(get_freshness(query)?),
            (_, Some(version)) => Start::After(version),
            (Some(false), None) => Start::Now,
        };
        // Spread out, so that the watches opened after a restart do not all end together.
        let seconds = query
            .parsed::<u32>("timeoutSeconds")?
            .filter(|seconds| *seconds > 0)
            .unwrap_or_else(|| rand::random_range(1800..3600));
        let bookmarks = query.flag("allowWatchBookmarks") == Some(true);
        Ok(Self { selection, start, bookmarks, timeout: Duration::from_secs(seconds.into()) })
    }
}

fn dry_run<'a>(values: impl Iterator<Item = &'a str>, faults: &mut Vec<FieldError>) -> bool {
    let values: Vec<_> = values.collect();
    faults.extend(
        values.iter().find(|value| **value != "All").map(|value| FieldError::unsupported("dryRun", value, &["All"])),
    );
    !values.is_empty()
}

pub(super) struct WriteOptions {
    pub(super) manager: String,
    pub(super) dry_run: bool,
    pub(super) field_validation: FieldValidation,
}

impl WriteOptions {
    /// `kind` is CreateOptions, UpdateOptions or PatchOptions.
    pub(super) fn parse(kind: &str, query: &Query, user_agent: &str, is_apply: bool) -> Result<Self, ApiError> {
        let mut faults = Vec::new();
        let manager = query.text("fieldManager");
        if is_apply && manager.is_none() {
            faults.push(FieldError::new(FieldReason::Required, "fieldManager", "is required for apply patch"));
        } else if !is_apply && kind == "PatchOptions" && query.flag("force").is_some() {
            faults.push(forbidden("force", "may not be specified for non-apply patch"));
        }
        faults.extend(manager.and_then(|name| manager_name("fieldManager", name)));
        let dry_run = dry_run(query.all("dryRun"), &mut faults);
        let field_validation = match query.text("fieldValidation") {
            Some("Ignore") => FieldValidation::Ignore,
            Some("Strict") => FieldValidation::Strict,
            None | Some("Warn") => FieldValidation::Warn,
            Some(other) => {
                faults.push(FieldError::unsupported("fieldValidation", other, &["", "Ignore", "Strict", "Warn"]));
                FieldValidation::Warn
            }
        };
        ApiError::check_options(kind, &faults)?;
        let product =
            || user_agent.chars().take_while(|next| *next != '/').filter(|next| !next.is_control()).take(128).collect();
        let manager = Some(manager.map_or_else(product, str::to_owned)).filter(|name| !name.is_empty());
        Ok(Self { manager: manager.unwrap_or_else(|| "unknown".into()), dry_run, field_validation })
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    kind: Option<String>,
    dry_run: Option<Vec<String>>,
    orphan_dependents: Option<bool>,
    propagation_policy: Option<String>,
    preconditions: Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::Preconditions>,
}

pub(super) struct DeleteRequest {
    pub(super) deletion: Deletion,
    pub(super) dry_run: bool,
    /// The deprecated `orphanDependents=false` asks for 202 while the object stays.
    pub(super) wants_accepted: bool,
}

impl DeleteRequest {
    /// The query counts only if there is no body.
    pub(super) fn parse(query: &Query, body: Option<Document>) -> Result<Self, ApiError> {
        let options = match body {
            Some(body) => serde_json::from_value(body.value)
                .map_err(|error| ApiError::bad_request(format!("invalid DeleteOptions: {error}")))?,
            None => DeleteOptions {
                dry_run: Some(query.all("dryRun").map(Into::into).collect()),
                orphan_dependents: query.flag("orphanDependents"),
                propagation_policy: query.text("propagationPolicy").map(Into::into),
                ..DeleteOptions::default()
            },
        };
        if let Some(kind) = options.kind.filter(|kind| kind != "DeleteOptions") {
            return Err(ApiError::bad_request(format!("the body is a {kind:?}, and not DeleteOptions")));
        }
        let mut faults = Vec::new();
        let propagation = match (options.propagation_policy.as_deref(), options.orphan_dependents) {
            (None, None) => None,
            (Some("Orphan"), None) | (None, Some(true)) => Some(Propagation::Orphan),
            (Some("Background"), None) | (None, Some(false)) => Some(Propagation::Background),
            (Some("Foreground"), None) => Some(Propagation::Foreground),
            (Some(policy), Some(_)) => {
                faults.push(FieldError::invalid(
                    "propagationPolicy",
                    policy,
                    "orphanDependents and deletionPropagation cannot be both set",
                ));
                None
            }
            (Some(policy), None) => {
                faults.push(FieldError::unsupported(
                    "propagationPolicy",
                    policy,
                    &["Foreground", "Background", "Orphan", "nil"],
                ));
                None
            }
        };
        let dry_run = dry_run(options.dry_run.iter().flatten().map(String::as_str), &mut faults);
        ApiError::check_options("DeleteOptions", &faults)?;
        let preconditions = options.preconditions.unwrap_or_default();
        let deletion =
            Deletion { propagation, uid: preconditions.uid, resource_version: preconditions.resource_version };
        Ok(Self { deletion, dry_run, wants_accepted: options.orphan_dependents == Some(false) })
    }
}
