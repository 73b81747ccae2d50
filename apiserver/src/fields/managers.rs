//! The entries of `metadata.managedFields`.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
};

use serde_json::{Value, json};

use super::set::FieldSet;
use crate::{
    error::{FieldError, FieldReason},
    object::now,
};

const UPDATE_ENTRY_LIMIT: usize = 10;
const MANAGER_NAME_LIMIT: usize = 128;

pub(crate) fn validate_field_manager(path: &str, name: &str) -> Option<FieldError> {
    if name.len() > MANAGER_NAME_LIMIT {
        Some(FieldError::new(FieldReason::TooLong, path, format!("may not be more than {MANAGER_NAME_LIMIT} bytes")))
    } else {
        name.contains(char::is_control).then(|| FieldError::invalid(path, name, "must have printable characters only"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Apply,
    Update,
}

/// What makes two entries the same entry.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Manager {
    name: String,
    operation: Operation,
    /// Empty for an applier, which is one manager in every version.
    api_version: String,
    subresource: String,
}

impl Manager {
    pub(super) fn new(name: &str, operation: Operation, api_version: &str, subresource: &str) -> Self {
        let api_version = if operation == Operation::Update { api_version } else { "" };
        Self { name: name.into(), operation, api_version: api_version.into(), subresource: subresource.into() }
    }
}

impl Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        if !self.subresource.is_empty() {
            write!(f, " with subresource {:?}", self.subresource)?;
        }
        if self.operation == Operation::Update {
            write!(f, " using {}", self.api_version)?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Entry {
    pub(super) fields: FieldSet,
    pub(super) api_version: String,
    pub(super) time: Option<String>,
}

#[derive(Default)]
pub(super) struct Managers(pub(super) BTreeMap<Manager, Entry>);

impl Managers {
    /// `[{}]` asks for the entries to be cleared. `[]` does not, since a client may send it for a field that it ignores.
    pub(super) fn is_reset(sent: &Value) -> bool {
        *sent == json!([{}])
    }

    /// `None` if any entry is malformed.
    pub(super) fn decode(entries: &Value) -> Option<Self> {
        let entry = |entry: &Value| {
            let text = |name: &str| entry[name].as_str().unwrap_or_default();
            let operation = match (text("operation"), text("fieldsType"), text("apiVersion")) {
                (_, _, "") => return None,
                ("Apply", "FieldsV1", _) => Operation::Apply,
                ("Update", "FieldsV1", _) => Operation::Update,
                _ => return None,
            };
            let fields = entry.get("fieldsV1").map_or(Some(FieldSet::default()), FieldSet::decode)?;
            let time = entry["time"].as_str().map(Into::into);
            let manager = Manager::new(text("manager"), operation, text("apiVersion"), text("subresource"));
            Some((manager, Entry { fields, api_version: text("apiVersion").into(), time }))
        };
        entries.as_array().into_iter().flatten().map(entry).collect::<Option<_>>().map(Self)
    }

    /// Appliers first, then the oldest first. Null if nobody owns anything.
    pub(super) fn encode(self) -> Value {
        let mut entries: Vec<_> = self.0.into_iter().filter(|(_, entry)| !entry.fields.is_empty()).collect();
        entries.sort_by(|(a, first), (b, second)| (a.operation, &first.time).cmp(&(b.operation, &second.time)));
        let encode = |(manager, entry): (Manager, Entry)| {
            let operation = if manager.operation == Operation::Apply { "Apply" } else { "Update" };
            let mut encoded =
                json!({"operation": operation, "apiVersion": entry.api_version, "fieldsType": "FieldsV1"});
            encoded["fieldsV1"] = entry.fields.encode();
            let time = entry.time.as_deref().unwrap_or_default();
            for (name, text) in [("manager", &*manager.name), ("subresource", &manager.subresource), ("time", time)] {
                if !text.is_empty() {
                    encoded[name] = text.into();
                }
            }
            encoded
        };
        if entries.is_empty() { Value::Null } else { entries.into_iter().map(encode).collect() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes `fields` away from every manager.
    pub(super) fn remove_fields(&mut self, fields: &FieldSet) {
        self.0.retain(|_, entry| {
            entry.fields.subtract(fields);
            !entry.fields.is_empty()
        });
    }

    pub(super) fn extend(&mut self, manager: Manager, api_version: &str, mut fields: FieldSet) {
        let entry = self.0.entry(manager).or_default();
        fields.add(&entry.fields);
        entry.fields = fields;
        entry.api_version = api_version.into();
        entry.time = Some(now());
    }

    /// Keeps the list short by joining the oldest updates under the name `ancient-changes`.
    pub(super) fn cap_update_managers(&mut self) {
        let updates =
            |managers: &Self| managers.0.keys().filter(|manager| manager.operation == Operation::Update).count();
        if updates(self) <= UPDATE_ENTRY_LIMIT {
            return;
        }
        let mut oldest_first: Vec<_> =
            self.0.iter().map(|(manager, entry)| (entry.time.clone(), manager.clone())).collect();
        oldest_first.retain(|(_, manager)| manager.operation == Operation::Update);
        oldest_first.sort();
        let mut count = oldest_first.len();
        for (_, manager) in oldest_first {
            let bucket = Manager::new("ancient-changes", Operation::Update, &manager.api_version, "");
            if count > UPDATE_ENTRY_LIMIT
                && manager != bucket
                && let Some(mut entry) = self.0.remove(&manager)
            {
                if let Some(earlier) = self.0.remove(&bucket) {
                    entry.fields.add(&earlier.fields);
                    count -= 1;
                }
                self.0.insert(bucket, entry);
            }
        }
    }
}
