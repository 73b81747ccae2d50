//! The REST verbs, written once with the conventions of a CRD.

mod advice;
mod attempt;
mod create;
mod decode;
mod delete;
mod handle;
mod kind;
mod list;
mod metadata;
mod object;
mod page;
mod patch;
mod update;
mod validate;
mod watch;

use std::sync::{Arc, OnceLock};

use outfitter_storage::{Record, Store};
use serde_json::Value;

pub use self::{
    advice::Advisor,
    handle::{Change, Changes, Filter, Handle},
    kind::{Column, Kind, Reference, Strategy},
};
pub(crate) use self::{
    attempt::{Attempt, Caller, FieldValidation, Operation, Part, Review},
    delete::{Deleted, Deletion, Propagation},
    list::{Freshness, Listing, Selection},
    object::{Encoded, Object, now},
    patch::{Patch, apply_json_patch},
    update::Written,
    validate::manager_name,
    watch::{Notice, Start, Watcher},
};
pub use crate::error::{ApiError, FieldError, FieldReason};
use crate::{HubAdmission, error::Subject, schema::Schema};

/// The kinds of one API group and version, over one store.
#[derive(Clone)]
pub struct Registry {
    pub(crate) api: Arc<Api>,
    pub(crate) resources: Arc<[Arc<Resource>]>,
}

/// What a registry's resources share.
pub(crate) struct Api {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) api_version: String,
    pub(crate) store: Arc<dyn Store>,
    admission: HubAdmission,
}

#[derive(Debug, thiserror::Error)]
#[error("the schema of {kind} is unusable: {cause}")]
pub struct SchemaError {
    kind: &'static str,
    cause: String,
}

impl Registry {
    pub fn new(
        group: &str,
        version: &str,
        kinds: Vec<Kind>,
        store: Arc<dyn Store>,
        admission: HubAdmission,
    ) -> Result<Self, SchemaError> {
        let api_version = format!("{group}/{version}");
        let api = Arc::new(Api { group: group.into(), version: version.into(), api_version, store, admission });
        let resource = |kind: Kind| {
            let published_schema = metadata::complete_schema(&kind.schema);
            let schema = Schema::parse(&published_schema).map_err(|cause| SchemaError { kind: kind.name, cause })?;
            Ok(Arc::new(Resource { api: api.clone(), kind, published_schema, schema, advisor: OnceLock::new() }))
        };
        Ok(Self { resources: kinds.into_iter().map(resource).collect::<Result<_, _>>()?, api })
    }

    pub(crate) fn resource(&self, plural: &str) -> Option<&Arc<Resource>> {
        self.resources.iter().find(|resource| resource.kind.plural == plural)
    }
}

/// One namespaced kind with a status subresource. Its objects are stored under `<plural>/<namespace>/<name>`.
pub(crate) struct Resource {
    pub(crate) api: Arc<Api>,
    pub(crate) kind: Kind,
    pub(crate) published_schema: Value,
    schema: Schema,
    advisor: OnceLock<Arc<dyn Advisor>>,
}

impl Resource {
    fn prefix(&self, namespace: Option<&str>) -> String {
        match namespace {
            Some(namespace) => format!("{}/{namespace}/", self.kind.plural),
            None => format!("{}/", self.kind.plural),
        }
    }

    pub(crate) fn subject<'a>(&'a self, name: &'a str) -> Subject<'a> {
        Subject { group: &self.api.group, kind: self.kind.plural, name }
    }

    fn invalid(&self, name: &str, faults: &[FieldError]) -> ApiError {
        ApiError::invalid(Subject { kind: self.kind.name, ..self.subject(name) }, faults)
    }

    async fn latest(&self, namespace: &str, name: &str) -> Result<Option<Arc<Record>>, ApiError> {
        Ok(self.api.store.snapshot().await?.get(&self.kind.key(namespace, name)).cloned())
    }
}
