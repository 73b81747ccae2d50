//! One account's resources, and the slow changes to them.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::signature::Signed;

const TRANSITION_TIME: Duration = Duration::from_millis(400);
const PAGE_SIZE: usize = 2;

/// An error's name in the model, and its message.
pub(super) type ApiError = (&'static str, String);
pub(super) type ApiResult = Result<Value, ApiError>;

#[derive(Default)]
pub(super) struct State {
    pub(super) id: String,
    pub(super) plane: (String, String),
    /// Each as its Describe call gives it.
    pub(super) resources: BTreeMap<String, Value>,
    pub(super) policies: BTreeMap<String, Vec<String>>,
    pub(super) transitions: Vec<Transition>,
    pub(super) assumed_role: String,
    pub(super) changes: Vec<String>,
    pub(super) refusals: Vec<String>,
    pub(super) faults: HashMap<String, &'static str>,
    pub(super) token_lifetime: Duration,
}

pub(super) struct Transition {
    operation: String,
    pub(super) resource: String,
    /// The fields that it ends with. Null deletes the resource.
    outcome: Value,
    update: Option<String>,
    started: Instant,
}

pub(super) struct Call<'a> {
    pub(super) operation: &'a str,
    pub(super) region: &'a str,
    pub(super) principal: String,
    pub(super) input: &'a Value,
}

impl Call<'_> {
    pub(super) fn text(&self, member: &str) -> &str {
        self.input[member].as_str().unwrap_or_default()
    }

    pub(super) fn page(&self, member: &str, items: Vec<Value>) -> Value {
        let start = self.input["nextToken"].as_str().map_or(0, |token| token.parse().expect("not a token of ours"));
        let mut page = json!({member: items.iter().skip(start).take(PAGE_SIZE).collect::<Vec<_>>()});
        if start + PAGE_SIZE < items.len() {
            page["nextToken"] = (start + PAGE_SIZE).to_string().into();
        }
        page
    }
}

/// `base` with the fields of `more` that are not null.
pub(super) fn with(mut base: Value, more: Value) -> Value {
    let more = more.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    more.for_each(|(field, value)| base[field] = value.clone());
    base
}

impl State {
    pub(super) fn new(id: &str, plane: (String, String)) -> Self {
        Self { id: id.into(), plane, token_lifetime: Duration::from_secs(15 * 60), ..Self::default() }
    }

    pub(super) fn principal(&self, signed: &Signed) -> String {
        if signed.key_id.starts_with("ASIA") {
            self.assumed_role.clone()
        } else {
            format!("arn:aws:iam::{}:user/outfitter", self.id)
        }
    }

    pub(super) fn names_below(&mut self, parent: &str) -> Vec<String> {
        self.settle(false);
        let names = self.resources.keys().filter_map(|resource| resource.strip_prefix(parent)?.strip_prefix(' '));
        names.filter(|name| !name.contains(' ')).map(Into::into).collect()
    }

    /// `None` if the principal has no access entry.
    pub(super) fn is_admin(&self, cluster: &str, principal: &str) -> Option<bool> {
        let entry = format!("{cluster} entry {principal}");
        self.resources.get(&entry)?;
        Some(
            self.policies
                .get(&entry)
                .into_iter()
                .flatten()
                .any(|policy| policy.ends_with("/AmazonEKSClusterAdminPolicy")),
        )
    }

    /// Gives a resource a `status` until it has its `outcome`.
    pub(super) fn begin(&mut self, call: &Call, resource: &str, status: &str, outcome: Value) -> Value {
        let update = ["Update", "Associate"]
            .iter()
            .any(|verb| call.operation.starts_with(verb))
            .then(|| format!("update {}", self.changes.len()));
        self.resources.extend(update.clone().map(|key| (key.clone(), json!({"id": key[7..], "status": "InProgress"}))));
        self.resources.get_mut(resource).unwrap()["status"] = status.into();
        let answer = update.as_ref().map_or(self.resources[resource].clone(), |update| self.resources[update].clone());
        self.transitions.push(Transition {
            operation: call.operation.into(),
            resource: resource.into(),
            outcome,
            update,
            started: Instant::now(),
        });
        answer
    }

    /// Ends the transitions whose time has come.
    pub(super) fn settle(&mut self, at_once: bool) {
        let is_due = |it: &Transition| {
            (at_once || it.started.elapsed() > TRANSITION_TIME) && self.faults.get(&it.operation) != Some(&"hold")
        };
        let (due, rest): (Vec<_>, _) = std::mem::take(&mut self.transitions).into_iter().partition(is_due);
        self.transitions = rest;
        for Transition { operation, resource, outcome, update, .. } in due {
            let fails = self.faults.get(&operation) == Some(&"fail");
            let issue = json!({"code": "ConfigurationConflict", "message": "conflict at .spec.replicas"});
            let outcome = match operation.as_str() {
                _ if !fails => outcome,
                "CreateAddon" => json!({"status": "CREATE_FAILED", "health": {"issues": [issue]}}),
                _ => json!({}),
            };
            match self.resources.remove(&resource) {
                Some(live) if !outcome.is_null() => {
                    _ = self
                        .resources
                        .insert(resource, with(with(live, json!({"status": "ACTIVE", "health": {}})), outcome))
                }
                _ => self.resources.retain(|key, _| !key.starts_with(&format!("{resource} "))),
            }
            let failure = json!({"status": "Failed", "errors": [{"errorCode": "Unknown", "errorMessage": "the lab made it fail"}]});
            if let Some(update) = update.and_then(|update| self.resources.get_mut(&update)) {
                *update = with(update.take(), if fails { failure } else { json!({"status": "Successful"}) });
            }
        }
    }
}
