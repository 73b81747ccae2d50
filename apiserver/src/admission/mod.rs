//! The hub's admission control. kube-apiserver proxies our requests without reading them, so it is run here.

mod cel;
mod matching;
mod namespace;
mod policy;
mod webhook;

use kube::Client;
use serde_json::{Value, json};

use self::{matching::Request, namespace::Namespaces, policy::Policies, webhook::Webhooks};
use crate::{
    auth::{Authorizer, User},
    registry::{ApiError, Caller, Object, Operation, Review},
};

/// The user that webhooks and policies see for the server's own writes.
const SERVER_USER: &str = "system:outfitter";

/// NamespaceLifecycle, mutating webhooks, ValidatingAdmissionPolicy and validating webhooks, in that order.
pub struct HubAdmission {
    authorizer: Authorizer,
    namespaces: Namespaces,
    webhooks: Webhooks,
    policies: Policies,
}

impl HubAdmission {
    /// Waits until the hub's configuration is known, and follows it from then on.
    pub async fn new(hub: Client, authorizer: Authorizer) -> Self {
        let (namespaces, webhooks, policies) =
            tokio::join!(Namespaces::new(&hub), Webhooks::new(&hub), Policies::new(&hub));
        Self { authorizer, namespaces, webhooks, policies }
    }

    pub(crate) fn authorizer(&self) -> &Authorizer {
        &self.authorizer
    }

    /// `object` is `None` for a deletion.
    pub(crate) async fn mutate(&self, review: &Review<'_>, object: Option<&mut Object>) -> Result<(), ApiError> {
        let Some(request) = self.request(review).await? else { return Ok(()) };
        namespace::check_lifecycle(&request, object.as_deref())?;
        self.webhooks.mutate(&request, object).await
    }

    pub(crate) async fn validate(&self, review: &Review<'_>, object: Option<&Object>) -> Result<(), ApiError> {
        let Some(request) = self.request(review).await? else { return Ok(()) };
        self.policies.validate(&request, object).await?;
        self.webhooks.validate(&request, object).await
    }

    async fn request<'a>(&self, review: &'a Review<'a>) -> Result<Option<Request<'a>>, ApiError> {
        if matches!(review.attempt.caller, Caller::Bookkeeping) {
            return Ok(None);
        }
        Ok(Some(Request { review, namespace: self.namespaces.get(&review.attempt.namespace).await? }))
    }
}

/// An `AdmissionRequest` without its uid and its objects.
fn attributes(review: &Review<'_>, object: Option<&Object>) -> Value {
    let Review { resource, attempt, operation, old } = review;
    let (group, version) = (&resource.api.group, &resource.api.version);
    let kind = json!({"group": group, "version": version, "kind": resource.kind.name});
    let plural = json!({"group": group, "version": version, "resource": resource.kind.plural});
    let options = match operation {
        Operation::Create => "CreateOptions",
        Operation::Update => "UpdateOptions",
        Operation::Delete => "DeleteOptions",
    };
    let mut options = json!({"apiVersion": "meta.k8s.io/v1", "kind": options});
    if attempt.dry_run {
        options["dryRun"] = json!(["All"]);
    }
    let user = match &attempt.caller {
        Caller::User(user) => user.info(),
        Caller::Server | Caller::Bookkeeping => User::named(SERVER_USER).info(),
    };
    json!({
        "kind": kind,
        "requestKind": kind,
        "resource": plural,
        "requestResource": plural,
        "subResource": attempt.part.subresource(),
        "requestSubResource": attempt.part.subresource(),
        "name": object.or(*old).map(Object::name),
        "namespace": attempt.namespace,
        "operation": matching::operation_name(*operation),
        "userInfo": user,
        "dryRun": attempt.dry_run,
        "options": options,
    })
}
