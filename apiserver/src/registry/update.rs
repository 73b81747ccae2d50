use outfitter_storage::{Record, Write, WriteError};
use serde_json::Value;

use super::{Resource, metadata};
use crate::{
    admission::Operation,
    auth::Access,
    document::Document,
    error::{ApiError, FieldError},
    object::{Encoded, Object, Part},
    write::Attempt,
};

const STALE: &str = "the object has been modified; please apply your changes to the latest version and try again";

pub(crate) enum Written {
    Created(Encoded),
    Updated(Encoded),
}

/// How a write arrives at its object. It is asked again whenever another write gets in first.
pub(super) trait Proposal: Sync {
    /// The object to store, with its managedFields.
    fn revise(&self, live: &Object) -> Result<Object, ApiError>;

    /// For an apply, the object to create if there is none.
    fn originate(&self) -> Option<Result<Object, ApiError>> {
        None
    }

    /// An apply cannot do without managedFields, however large they are.
    fn needs_tracking(&self) -> bool {
        false
    }
}

impl<F: Fn(&Object) -> Result<Object, ApiError> + Sync> Proposal for F {
    fn revise(&self, live: &Object) -> Result<Object, ApiError> {
        self(live)
    }
}

impl Resource {
    pub(crate) async fn update(&self, attempt: &Attempt, name: &str, document: Document) -> Result<Written, ApiError> {
        let mut sent = self.decode_body(attempt, document)?;
        Self::address(attempt, name, &mut sent)?;
        let proposal = |live: &Object| {
            let (uid, live_uid) = (sent.meta_text("uid"), live.meta_text("uid"));
            if !uid.is_empty() && uid != live_uid {
                let why = format!("Precondition failed: UID in precondition: {uid}, UID in object meta: {live_uid}");
                return Err(ApiError::conflict(self.subject(name), why));
            }
            let mut object = sent.clone();
            self.tracker(attempt).record_update(Some(live), &mut object);
            Ok(object)
        };
        self.write(attempt, name, &proposal).await
    }

    /// Refuses an object that is not the one that the URL names.
    pub(super) fn address(attempt: &Attempt, name: &str, object: &mut Object) -> Result<(), ApiError> {
        if object.name() != name {
            let message =
                format!("the name of the object ({}) does not match the name on the URL ({name})", object.name());
            return Err(ApiError::bad_request(message));
        }
        Self::place(attempt, object)
    }

    pub(super) async fn write(
        &self,
        attempt: &Attempt,
        name: &str,
        proposal: &dyn Proposal,
    ) -> Result<Written, ApiError> {
        loop {
            let written = match self.latest(&attempt.namespace, name).await? {
                Some(record) => self.try_update(attempt, name, &record, proposal).await?.map(Written::Updated),
                None => self.try_create(attempt, name, proposal).await?.map(Written::Created),
            };
            if let Some(written) = written {
                return Ok(written);
            }
        }
    }

    async fn try_create(
        &self,
        attempt: &Attempt,
        name: &str,
        proposal: &dyn Proposal,
    ) -> Result<Option<Encoded>, ApiError> {
        let object = (attempt.part == Part::Main).then(|| proposal.originate()).flatten();
        let mut object = object.ok_or_else(|| ApiError::not_found(self.subject(name)))??;
        // The request was authorized as a patch only.
        let create = Access {
            group: self.api.group.clone(),
            version: self.api.version.clone(),
            ..Access::core("create", self.kind.plural, &attempt.namespace, Some(name.into()))
        };
        self.require(attempt, &create).await?;
        let attributes = self.attributes(attempt, Operation::Create, None);
        self.mutate(&attributes, Some(&mut object)).await?;
        Self::address(attempt, name, &mut object)?;
        object.take_meta("resourceVersion");
        self.insert(&attributes, object, false).await
    }

    /// `None` if another write got in first.
    async fn try_update(
        &self,
        attempt: &Attempt,
        name: &str,
        record: &Record,
        proposal: &dyn Proposal,
    ) -> Result<Option<Encoded>, ApiError> {
        let live = Encoded::from(record).decode()?;
        let attributes = self.attributes(attempt, Operation::Update, Some(&live));
        let mut object = proposal.revise(&live)?;
        self.mutate(&attributes, Some(&mut object)).await?;
        Self::address(attempt, name, &mut object)?;
        self.check_version(&object, record)?;
        metadata::drop_repeated_owners(attempt, &mut object);
        self.kind.strategy.complete(object.value_mut(), Some(live.value()));
        let mut object = self.confine(attempt.part, object, &live);
        self.approve(&attributes, &object).await?;

        let finalized = live.is_deleting() && object.finalizers().next().is_none();
        if !finalized && same_but_for_times(&object, &live) {
            return Ok(Some(record.into()));
        }
        let (key, expected) = (record.key.to_string(), record.revision);
        let content = self.encode(&mut object, !proposal.needs_tracking())?;
        let json = content.value.clone();
        // Their memory is still in the processor's cache, for the next request to use while this one waits.
        drop((object, live));
        let write = if finalized { Write::Delete { key, expected } } else { Write::Update { key, expected, content } };
        let revision = if attempt.dry_run { Some(expected) } else { self.commit(write).await? };
        Ok(revision.map(|revision| Encoded { json, revision: Some(if finalized { expected } else { revision }) }))
    }

    /// `None` if another write got in first.
    pub(super) async fn commit(&self, write: Write) -> Result<Option<u64>, ApiError> {
        match self.api.store.write(write).await {
            Ok(revision) => Ok(Some(revision)),
            Err(WriteError::Conflict) => Ok(None),
            Err(WriteError::Unavailable(error)) => Err(error.into()),
        }
    }

    fn check_version(&self, object: &Object, record: &Record) -> Result<(), ApiError> {
        let subject = self.subject(object.name());
        match object.meta_text("resourceVersion") {
            "" | "0" => {
                let fault = FieldError::invalid("metadata.resourceVersion", 0, "must be specified for an update");
                Err(ApiError::invalid(subject, &[fault]))
            }
            version => match version.parse::<u64>() {
                Ok(revision) if revision == record.revision => Ok(()),
                Ok(_) => Err(ApiError::conflict(subject, STALE)),
                Err(_) => Err(ApiError::untyped(format!("metadata.resourceVersion {version:?} is not a number"))),
            },
        }
    }

    /// Undoes the changes that this endpoint, or any client, may not make, and counts the generation.
    fn confine(&self, part: Part, mut object: Object, live: &Object) -> Object {
        if part == Part::Status {
            let mut confined = live.untracked();
            confined.set_meta("managedFields", object.take_meta("managedFields"));
            confined.set_status(object.value().get("status").cloned());
            return confined;
        }
        object.set_status(live.value().get("status").cloned());
        for field in ["generation", "creationTimestamp", "resourceVersion"] {
            object.set_meta(field, live.meta(field).clone());
        }
        if live.is_deleting() {
            object.set_meta("deletionTimestamp", live.meta("deletionTimestamp").clone());
        }
        for field in ["uid", "deletionGracePeriodSeconds"] {
            if object.meta(field).is_null() {
                object.set_meta(field, live.meta(field).clone());
            }
        }
        if object.value().get("spec") != live.value().get("spec") {
            object.raise_generation();
        }
        object
    }
}

/// A write that would only move the times in managedFields, and with them their order, is no write.
fn same_but_for_times(object: &Object, live: &Object) -> bool {
    let same_entry = |a: &Value, b: &Value| {
        ["manager", "operation", "apiVersion", "subresource", "fieldsV1"].iter().all(|field| a[field] == b[field])
    };
    let [new, old] =
        [object, live].map(|object| object.meta("managedFields").as_array().map_or(&[][..], Vec::as_slice));
    let same_but_for = |ignored: &str, a: &Value, b: &Value| {
        let [a, b] = [a, b].map(|value| value.as_object().into_iter().flatten().filter(|(name, _)| *name != ignored));
        a.eq(b)
    };
    same_but_for("metadata", object.value(), live.value())
        && same_but_for("managedFields", &object.value()["metadata"], &live.value()["metadata"])
        && new.len() == old.len()
        && new.iter().all(|a| old.iter().any(|b| same_entry(a, b)))
}
