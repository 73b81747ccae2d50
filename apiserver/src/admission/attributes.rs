//! A write as admission sees it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    auth::User,
    error::ObjectId,
    object::Object,
    write::{Caller, WriteRequest},
};

/// The user that webhooks and policies see for the server's own writes.
const SERVER_USER: &str = "system:outfitter";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
}

impl Operation {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}

/// All but the new object, which mutation may still change.
pub(crate) struct Attributes<'a> {
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) resource: &'a str,
    pub(crate) write: &'a WriteRequest,
    pub(crate) operation: Operation,
    pub(crate) old: Option<&'a Object>,
}

impl Attributes<'_> {
    /// What an error about this write names.
    pub(super) fn object_id<'a>(&'a self, object: Option<&'a Object>) -> ObjectId<'a> {
        let name = object.or(self.old).map(Object::name).unwrap_or_default();
        ObjectId { group: self.group, kind: self.resource, name }
    }

    pub(super) fn user(&self) -> Arc<User> {
        match &self.write.caller {
            Caller::User(user) => user.clone(),
            Caller::Server | Caller::ServerWithoutAdmission => User::named(SERVER_USER).into(),
        }
    }

    /// An `AdmissionRequest` without its uid and its objects.
    pub(super) fn admission_request(&self, object: Option<&Object>) -> Value {
        let Self { group, version, kind, resource, write, operation, old } = self;
        let kind = json!({"group": group, "version": version, "kind": kind});
        let resource = json!({"group": group, "version": version, "resource": resource});
        let options = match operation {
            Operation::Create => "CreateOptions",
            Operation::Update => "UpdateOptions",
            Operation::Delete => "DeleteOptions",
        };
        let mut options = json!({"apiVersion": "meta.k8s.io/v1", "kind": options});
        if write.dry_run {
            options["dryRun"] = json!(["All"]);
        }
        let mut request = json!({
            "kind": kind,
            "requestKind": kind,
            "resource": resource,
            "requestResource": resource,
            "subResource": write.subresource.as_str(),
            "requestSubResource": write.subresource.as_str(),
            "name": object.or(*old).map(Object::name),
            "namespace": write.namespace,
            "operation": operation.as_str(),
            "userInfo": self.user().info(),
            "dryRun": write.dry_run,
            "options": options,
        });
        // As the hub leaves them out, and `has()` can tell.
        if let Value::Object(fields) = &mut request {
            fields.retain(|_, value| *value != "");
        }
        request
    }
}
