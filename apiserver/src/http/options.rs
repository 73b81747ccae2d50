//! ListOptions, DeleteOptions and the options of writes.

use std::time::Duration;

use serde::Deserialize;

use super::{query::Query, request::RequestInfo};
use crate::{
    document::Document,
    error::{ApiError, FieldError, FieldReason},
    fields::validate_field_manager,
    registry::{DeleteOptions, DeletionPropagation, ResourceVersionMatch, SelectionPredicate, Start},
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

pub(super) fn get_version_match(query: &Query) -> Result<ResourceVersionMatch, ApiError> {
    Ok(version(query)?.map_or(ResourceVersionMatch::MostRecent, ResourceVersionMatch::NotOlderThan))
}

fn selection(info: &RequestInfo) -> Result<SelectionPredicate, ApiError> {
    let RequestInfo { access, query, .. } = info;
    let mut fields: FieldSelector = query.parsed("fieldSelector")?.unwrap_or_default();
    if info.single {
        fields.require_name(&access.name);
    }
    let namespace = (!access.namespace.is_empty()).then(|| access.namespace.clone());
    Ok(SelectionPredicate { namespace, labels: query.parsed("labelSelector")?.unwrap_or_default(), fields })
}

pub(super) struct ListOptions<'a> {
    pub(super) selection: SelectionPredicate,
    pub(super) version_match: ResourceVersionMatch,
    pub(super) limit: Option<usize>,
    pub(super) continue_token: Option<&'a str>,
}

impl<'a> ListOptions<'a> {
    pub(super) fn parse(info: &'a RequestInfo) -> Result<Self, ApiError> {
        const MATCH: &str = "resourceVersionMatch";
        let query = &info.query;
        let selection = selection(info)?;
        let limit =
            query.parsed::<i64>("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0);
        let (matching, continue_token) = (query.text(MATCH), query.text("continue"));

        let mut errors = Vec::new();
        if let Some(matching) = matching {
            if query.text("resourceVersion").is_none() {
                errors.push(forbidden(MATCH, "resourceVersionMatch is forbidden unless resourceVersion is provided"));
            }
            if continue_token.is_some() {
                errors.push(forbidden(MATCH, "resourceVersionMatch is forbidden when continue is provided"));
            }
            if !["Exact", "NotOlderThan"].contains(&matching) {
                errors.push(FieldError::unsupported(MATCH, matching, &["Exact", "NotOlderThan", ""]));
            }
            if matching == "Exact" && query.text("resourceVersion") == Some("0") {
                errors.push(forbidden(MATCH, "resourceVersionMatch \"exact\" is forbidden for resourceVersion \"0\""));
            }
        }
        if query.flag("sendInitialEvents").is_some() {
            errors.push(forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list"));
        }
        ApiError::check_options("ListOptions", &errors)?;

        let version_match = match (version(query)?, matching) {
            (Some(_), _) if continue_token.is_some() => {
                return Err(ApiError::bad_request("specifying resource version is not allowed when using continue"));
            }
            (None, _) => ResourceVersionMatch::MostRecent,
            (Some(version), Some("Exact")) => ResourceVersionMatch::Exact(version),
            (Some(version), None) if limit.is_some() => ResourceVersionMatch::Exact(version),
            (Some(version), _) => ResourceVersionMatch::NotOlderThan(version),
        };
        Ok(Self { selection, version_match, limit, continue_token })
    }
}

pub(super) struct WatchOptions {
    pub(super) selection: SelectionPredicate,
    pub(super) start: Start,
    pub(super) bookmarks: bool,
    pub(super) timeout: Duration,
}

impl WatchOptions {
    pub(super) fn parse(info: &RequestInfo) -> Result<Self, ApiError> {
        const MATCH: &str = "resourceVersionMatch";
        let query = &info.query;
        let selection = selection(info)?;
        let (initial_events, matching) = (query.flag("sendInitialEvents"), query.text(MATCH));

        let mut errors = Vec::new();
        if initial_events.is_some() && matching != Some("NotOlderThan") {
            errors.push(forbidden(MATCH, "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan"));
        }
        if let Some(matching) = matching {
            if initial_events.is_none() {
                errors.push(forbidden(
                    MATCH,
                    "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
                ));
            }
            if matching != "NotOlderThan" {
                errors.push(FieldError::unsupported(MATCH, matching, &["NotOlderThan"]));
            }
            if query.text("continue").is_some() {
                errors.push(forbidden(MATCH, "resourceVersionMatch is forbidden when continue is provided"));
            }
        }
        ApiError::check_options("ListOptions", &errors)?;

        let start = match (initial_events, version(query)?) {
            (Some(true), _) | (None, None) => Start::InitialEvents(get_version_match(query)?),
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

fn dry_run<'a>(values: impl Iterator<Item = &'a str>, errors: &mut Vec<FieldError>) -> bool {
    let values: Vec<_> = values.collect();
    errors.extend(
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
        let mut errors = Vec::new();
        let manager = query.text("fieldManager");
        if is_apply && manager.is_none() {
            errors.push(FieldError::new(FieldReason::Required, "fieldManager", "is required for apply patch"));
        } else if !is_apply && kind == "PatchOptions" && query.flag("force").is_some() {
            errors.push(forbidden("force", "may not be specified for non-apply patch"));
        }
        errors.extend(manager.and_then(|name| validate_field_manager("fieldManager", name)));
        let dry_run = dry_run(query.all("dryRun"), &mut errors);
        let field_validation = match query.text("fieldValidation") {
            Some("Ignore") => FieldValidation::Ignore,
            Some("Strict") => FieldValidation::Strict,
            None | Some("Warn") => FieldValidation::Warn,
            Some(other) => {
                errors.push(FieldError::unsupported("fieldValidation", other, &["", "Ignore", "Strict", "Warn"]));
                FieldValidation::Warn
            }
        };
        ApiError::check_options(kind, &errors)?;
        let product =
            || user_agent.chars().take_while(|next| *next != '/').filter(|next| !next.is_control()).take(128).collect();
        let manager = Some(manager.map_or_else(product, str::to_owned)).filter(|name| !name.is_empty());
        Ok(Self { manager: manager.unwrap_or_else(|| "unknown".into()), dry_run, field_validation })
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentDeleteOptions {
    kind: Option<String>,
    dry_run: Option<Vec<String>>,
    orphan_dependents: Option<bool>,
    propagation_policy: Option<String>,
    preconditions: Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::Preconditions>,
}

pub(super) struct DeleteRequest {
    pub(super) delete_options: DeleteOptions,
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
            None => SentDeleteOptions {
                dry_run: Some(query.all("dryRun").map(Into::into).collect()),
                orphan_dependents: query.flag("orphanDependents"),
                propagation_policy: query.text("propagationPolicy").map(Into::into),
                ..SentDeleteOptions::default()
            },
        };
        if let Some(kind) = options.kind.filter(|kind| kind != "DeleteOptions") {
            return Err(ApiError::bad_request(format!("the body is a {kind:?}, and not DeleteOptions")));
        }
        let mut errors = Vec::new();
        let propagation = match (options.propagation_policy.as_deref(), options.orphan_dependents) {
            (None, None) => None,
            (Some("Orphan"), None) | (None, Some(true)) => Some(DeletionPropagation::Orphan),
            (Some("Background"), None) | (None, Some(false)) => Some(DeletionPropagation::Background),
            (Some("Foreground"), None) => Some(DeletionPropagation::Foreground),
            (Some(policy), Some(_)) => {
                errors.push(FieldError::invalid(
                    "propagationPolicy",
                    policy,
                    "orphanDependents and deletionPropagation cannot be both set",
                ));
                None
            }
            (Some(policy), None) => {
                errors.push(FieldError::unsupported(
                    "propagationPolicy",
                    policy,
                    &["Foreground", "Background", "Orphan", "nil"],
                ));
                None
            }
        };
        let dry_run = dry_run(options.dry_run.iter().flatten().map(String::as_str), &mut errors);
        ApiError::check_options("DeleteOptions", &errors)?;
        let preconditions = options.preconditions.unwrap_or_default();
        let delete_options =
            DeleteOptions { propagation, uid: preconditions.uid, resource_version: preconditions.resource_version };
        Ok(Self { delete_options, dry_run, wants_accepted: options.orphan_dependents == Some(false) })
    }
}
