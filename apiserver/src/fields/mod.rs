//! Field ownership: `metadata.managedFields` and server-side apply.

mod apply;
mod managers;
mod merge;
mod set;
mod structure;

use serde_json::Value;

pub(crate) use self::managers::manager_name;
use self::{
    managers::{Manager, Managers, Operation},
    set::FieldSet,
    structure::Changes,
};
use crate::{
    object::{Object, Part},
    schema::Schema,
};

/// Metadata that the server sets, and that nobody owns.
const SERVER_METADATA: [&str; 8] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields"];

/// Keeps the ownership of one write to one kind.
pub(crate) struct Tracker<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) api_version: &'a str,
    pub(crate) part: Part,
    pub(crate) manager: &'a str,
}

impl Tracker<'_> {
    /// Gives the manager whatever differs between `live` and `object`, and writes `object`'s managedFields.
    pub(crate) fn record_update(&self, live: Option<&Object>, object: &mut Object) {
        let sent = object.take_meta("managedFields");
        let stored = || live.and_then(|live| Managers::decode(live.meta("managedFields"))).unwrap_or_default();
        let mut managers = match self.part {
            Part::Status => stored(),
            Part::Main if Managers::is_reset(&sent) => Managers::default(),
            Part::Main => Managers::decode(&sent).filter(|sent| !sent.is_empty()).unwrap_or_else(stored),
        };
        // An object that has lost its managedFields stays untracked until the next apply.
        if live.is_none() || !managers.is_empty() {
            self.take_changes(&mut managers, self.manager, live.map(Object::value), object.value());
        }
        object.set_meta("managedFields", managers.encode());
    }

    fn take_changes(&self, managers: &mut Managers, name: &str, before: Option<&Value>, after: &Value) {
        let Changes { written, removed } = self.changes(before, after);
        managers.release(&written);
        managers.release(&removed);
        if !written.is_empty() {
            managers.extend(self.identity(name, Operation::Update), self.api_version, written);
        }
        managers.fold_oldest_updates();
    }

    fn identity(&self, name: &str, operation: Operation) -> Manager {
        Manager::new(name, operation, self.api_version, self.part.subresource())
    }

    fn changes(&self, before: Option<&Value>, after: &Value) -> Changes {
        let changes = structure::compare(self.schema, before, Some(after));
        Changes { written: self.ownable(changes.written), removed: self.ownable(changes.removed) }
    }

    /// Leaves out what nobody owns, and what this endpoint cannot change.
    fn ownable(&self, mut fields: FieldSet) -> FieldSet {
        fields.member = false;
        fields.children.retain(|element, child| match (self.part, element.as_str()) {
            (Part::Main, "f:metadata") => {
                child.member = false;
                child.children.retain(|element, _| !SERVER_METADATA.iter().any(|name| element[2..] == **name));
                !child.is_empty()
            }
            (Part::Main, element) => !["f:apiVersion", "f:kind", "f:status"].contains(&element),
            (Part::Status, element) => element == "f:status",
        });
        fields
    }
}
