use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use outfitter_storage::{Record, Write};

use super::{Resource, list::Listing};
use crate::{
    admission::Operation,
    error::{ApiError, Subject},
    object::{Encoded, Object, now},
    write::Attempt,
};

/// Deletions of a collection that run at once, and so share an fsync.
const COLLECTION_CONCURRENCY: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Propagation {
    Orphan,
    Foreground,
    Background,
}

impl Propagation {
    /// The finalizers by which the hub's garbage collector learns of the first two policies.
    pub(super) const FINALIZERS: [&str; 2] = ["orphan", "foregroundDeletion"];

    fn finalizer(self) -> Option<&'static str> {
        match self {
            Self::Orphan => Some(Self::FINALIZERS[0]),
            Self::Foreground => Some(Self::FINALIZERS[1]),
            Self::Background => None,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Deletion {
    /// `None` keeps whatever an earlier deletion asked for.
    pub(crate) propagation: Option<Propagation>,
    pub(crate) uid: Option<String>,
    pub(crate) resource_version: Option<String>,
}

pub(crate) enum Deleted {
    Gone { uid: String },
    Finalizing(Encoded),
}

impl Resource {
    pub(crate) async fn delete(&self, attempt: &Attempt, name: &str, deletion: &Deletion) -> Result<Deleted, ApiError> {
        loop {
            let record = self.latest(&attempt.namespace, name).await?;
            let record = record.ok_or_else(|| ApiError::not_found(self.subject(name)))?;
            if let Some(deleted) = self.try_delete(attempt, &record, deletion).await? {
                return Ok(deleted);
            }
        }
    }

    /// Deletes each listed object in its own write.
    pub(crate) async fn delete_listed(
        &self,
        attempt: &Attempt,
        listing: &Listing,
        deletion: &Deletion,
    ) -> Result<(), ApiError> {
        let delete = async |index: usize| match self
            .delete(attempt, super::list::identity(&listing.records[index]).1, deletion)
            .await
        {
            Err(error) if error.code() != StatusCode::NOT_FOUND => Err(error),
            _ => Ok(()),
        };
        let deletions: Vec<_> = (0..listing.records.len()).collect();
        stream::iter(deletions)
            .map(|index| Box::pin(delete(index)))
            .buffer_unordered(COLLECTION_CONCURRENCY)
            .try_collect()
            .await
    }

    /// `None` if another write got in first.
    async fn try_delete(
        &self,
        attempt: &Attempt,
        record: &Record,
        deletion: &Deletion,
    ) -> Result<Option<Deleted>, ApiError> {
        let live = Encoded::from(record).decode()?;
        self.check_preconditions(&live, deletion)?;
        let attributes = self.attributes(attempt, Operation::Delete, Some(&live));
        self.mutate(&attributes, None).await?;
        self.api.admission.validate(&attributes, None).await?;

        let (key, expected) = (record.key.to_string(), record.revision);
        let commit = async |write| if attempt.dry_run { Ok(Some(expected)) } else { self.commit(write).await };
        let mut object = marked(&live, deletion.propagation);
        self.advise(attempt, &object).await;
        if object.finalizers().next().is_none() {
            let revision = commit(Write::Delete { key, expected }).await?;
            Ok(revision.map(|_| Deleted::Gone { uid: live.meta_text("uid").into() }))
        } else if object == live {
            Ok(Some(Deleted::Finalizing(record.into())))
        } else {
            let content = object.content(self.kind.selectable_fields);
            let json = content.value.clone();
            let revision = commit(Write::Update { key, expected, content }).await?;
            Ok(revision.map(|revision| Deleted::Finalizing(Encoded { json, revision: Some(revision) })))
        }
    }

    fn check_preconditions(&self, live: &Object, deletion: &Deletion) -> Result<(), ApiError> {
        let preconditions =
            [("UID", "uid", &deletion.uid), ("ResourceVersion", "resourceVersion", &deletion.resource_version)];
        for (label, field, expected) in preconditions {
            let actual = live.meta_text(field);
            if let Some(expected) = expected.as_deref().filter(|expected| *expected != actual) {
                let why = format!(
                    "the {label} in the precondition ({expected}) does not match the {label} in record ({actual})"
                );
                return Err(ApiError::conflict(Subject { kind: self.kind.name, ..self.subject(live.name()) }, why));
            }
        }
        Ok(())
    }
}

/// The object as it waits for its finalizers.
fn marked(live: &Object, propagation: Option<Propagation>) -> Object {
    let mut object = live.clone();
    if let Some(wanted) = propagation.map(Propagation::finalizer) {
        let kept = live.finalizers().filter(|name| Some(*name) == wanted || !Propagation::FINALIZERS.contains(name));
        let added = wanted.filter(|wanted| live.finalizers().all(|name| name != *wanted));
        object.set_meta("finalizers", kept.chain(added).collect::<Vec<_>>());
    }
    if !live.is_deleting() {
        object.set_meta("deletionTimestamp", now());
        object.set_meta("deletionGracePeriodSeconds", 0);
        object.raise_generation();
    }
    object
}
