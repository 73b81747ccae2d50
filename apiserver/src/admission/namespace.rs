use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client,
    runtime::{
        reflector::{ObjectRef, Store},
        watcher,
    },
};

use super::{attributes::Operation, matching::Request};
use crate::{
    error::{ApiError, ObjectId, cause},
    object::Object,
    reflector::start_reflector,
};

pub(super) struct Namespaces {
    api: Api<Namespace>,
    cache: Store<Namespace>,
}

pub(super) fn is_terminating(namespace: &Namespace) -> bool {
    namespace.metadata.deletion_timestamp.is_some()
}

impl Namespaces {
    pub(super) async fn new(hub: &Client) -> Self {
        let api = Api::all(hub.clone());
        Self { cache: start_reflector(api.clone(), watcher::Config::default()).await, api }
    }

    /// The cache may lag behind a creation, so an answer that would refuse a write is confirmed with the hub.
    pub(super) async fn get(&self, name: &str) -> Result<Option<Arc<Namespace>>, ApiError> {
        match self.cache.get(&ObjectRef::new(name)) {
            Some(namespace) if !is_terminating(&namespace) => Ok(Some(namespace)),
            _ if crate::names::subdomain(name).is_err() => Ok(None),
            _ => match Box::pin(self.api.get_opt(name)).await {
                Ok(namespace) => Ok(namespace.map(Arc::new)),
                Err(error) => {
                    Err(ApiError::internal(format!("cannot read the namespace: {}", crate::describe(&error))))
                }
            },
        }
    }
}

/// Nothing is written into a missing namespace, or created in a terminating one. Deletions always pass.
pub(super) fn check_lifecycle(request: &Request<'_>, object: Option<&Object>) -> Result<(), ApiError> {
    let name = &request.attributes.write.namespace;
    match (request.attributes.operation, &request.namespace) {
        (Operation::Delete, _) => Ok(()),
        (_, None) => Err(ApiError::not_found(ObjectId { group: "", kind: "namespaces", name })),
        (Operation::Create, Some(namespace)) if is_terminating(namespace) => {
            let object_id = request.attributes.object_id(object);
            let why = format!("unable to create new content in namespace {name} because it is being terminated");
            let cause = cause(
                "NamespaceTerminating",
                &format!("namespace {name} is being terminated"),
                Some("metadata.namespace"),
            );
            Err(ApiError::forbidden(object_id, why).with_causes([cause]))
        }
        _ => Ok(()),
    }
}
