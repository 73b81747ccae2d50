//! Field ownership: `metadata.managedFields` and server-side apply.

mod apply;
mod managers;
mod merge;
mod set;
mod structure;

use serde_json::Value;

pub(crate) use self::managers::validate_field_manager;
use self::{
    managers::{Manager, Managers, Operation},
    set::FieldSet,
    structure::Changes,
};
use crate::{
    object::{Object, Subresource},
    schema::Schema,
};

/// Metadata that the server sets, and that nobody owns.
const SERVER_METADATA: [&str; 8] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"];

/// Keeps the ownership of one write to one kind.
pub(crate) struct FieldManager<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) api_version: &'a str,
    pub(crate) subresource: Subresource,
    pub(crate) manager: &'a str,
}

impl FieldManager<'_> {
    /// Gives the manager whatever differs between `live` and `object`, and writes `object`'s managedFields.
    pub(crate) fn record_update(&self, live: Option<&Object>, object: &mut Object) {
        let sent = object.take_meta("managedFields");
        let stored = || live.and_then(|live| Managers::decode(live.meta("managedFields"))).unwrap_or_default();
        let mut managers = match self.subresource {
            Subresource::Status => stored(),
            Subresource::None if Managers::is_reset(&sent) => Managers::default(),
            Subresource::None => Managers::decode(&sent).filter(|sent| !sent.is_empty()).unwrap_or_else(stored),
        };
        // An object that has lost its managedFields stays untracked until the next apply.
        if live.is_none() || !managers.is_empty() {
            self.record_changes(&mut managers, self.manager, live.map(Object::value), object.value());
        }
        object.set_meta("managedFields", managers.encode());
    }

    fn record_changes(&self, managers: &mut Managers, name: &str, before: Option<&Value>, after: &Value) {
        let Changes { written, removed } = self.changes(before, after);
        managers.remove_fields(&written);
        managers.remove_fields(&removed);
        if !written.is_empty() {
            managers.extend(self.manager_id(name, Operation::Update), self.api_version, written);
        }
        managers.cap_update_managers();
    }

    fn manager_id(&self, name: &str, operation: Operation) -> Manager {
        Manager::new(name, operation, self.api_version, self.subresource.as_str())
    }

    fn changes(&self, before: Option<&Value>, after: &Value) -> Changes {
        let changes = structure::compare(self.schema, before, Some(after));
        Changes {
            written: self.without_ignored_fields(changes.written),
            removed: self.without_ignored_fields(changes.removed),
        }
    }

    /// Leaves out what nobody owns, and what this endpoint cannot change.
    fn without_ignored_fields(&self, mut fields: FieldSet) -> FieldSet {
        fields.member = false;
        fields.children.retain(|element, child| match (self.subresource, element.as_str()) {
            (Subresource::None, "f:metadata") => {
                child.member = false;
                child.children.retain(|element, _| !SERVER_METADATA.iter().any(|name| element[2..] == **name));
                !child.is_empty()
            }
            (Subresource::None, element) => !["f:apiVersion", "f:kind", "f:status"].contains(&element),
            (Subresource::Status, element) => element == "f:status",
        });
        fields
    }
}
