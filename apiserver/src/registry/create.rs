use outfitter_storage::Write;
use rand::seq::IndexedRandom;
use serde_json::Value;

use super::{ApiError, Attempt, Encoded, Object, Operation, Resource, Review, metadata, now};
use crate::document::Document;

const NAME_ATTEMPTS: usize = 8;
/// No vowels, so that no word appears by chance.
const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

impl Resource {
    pub(crate) async fn create(&self, attempt: &Attempt, document: Document) -> Result<Encoded, ApiError> {
        let mut object = self.decode_body(attempt, document)?;
        Self::place(attempt, &mut object)?;
        clear_server_fields(&mut object);
        attempt.tracker(self).record_update(None, &mut object);
        let review = Review { resource: self, attempt, operation: Operation::Create, old: None };
        self.api.admission.mutate(&review, Some(&mut object)).await?;

        let prefix = object.meta_text("generateName").to_owned();
        let generated = object.name().is_empty() && !prefix.is_empty();
        for _ in 0..if generated { NAME_ATTEMPTS } else { 1 } {
            if generated {
                object.set_meta("name", generate_name(&prefix));
            }
            if let Some(stored) = self.insert(&review, &mut object, true).await? {
                return Ok(stored);
            }
        }
        let existing = self.latest(&attempt.namespace, object.name()).await?;
        let deleting =
            existing.is_some_and(|record| Encoded::from(&*record).decode().is_ok_and(|live| live.is_deleting()));
        let error = ApiError::already_exists(
            self.subject(object.name()),
            if deleting { "object is being deleted: " } else { "" },
        );
        Err(if generated { error.retry_after(1) } else { error })
    }

    /// Completes, validates and stores a new object. `None` if its name is taken.
    pub(super) async fn insert(
        &self,
        review: &Review<'_>,
        object: &mut Object,
        may_untrack: bool,
    ) -> Result<Option<Encoded>, ApiError> {
        Self::place(review.attempt, object)?;
        metadata::drop_repeated_owners(review.attempt, object);
        clear_server_fields(object);
        object.set_meta("uid", uuid::Uuid::new_v4().to_string());
        object.set_meta("creationTimestamp", now());
        object.set_meta("generation", 1);
        object.set_status(self.schema.field("status").and_then(|status| status.default.clone()));
        object.complete(&*self.kind.strategy, None);
        self.approve(review, object).await?;
        if !object.meta("resourceVersion").is_null() {
            return Err(ApiError::untyped("resourceVersion should not be set on objects to be created"));
        }

        let content = self.encode(object, may_untrack)?;
        let json = content.value.clone();
        if review.attempt.dry_run {
            let taken = self.latest(object.namespace(), object.name()).await?.is_some();
            return Ok((!taken).then_some(Encoded { json, revision: None }));
        }
        let revision =
            self.commit(Write::Create { key: self.kind.key(object.namespace(), object.name()), content }).await?;
        Ok(revision.map(|revision| Encoded { json, revision: Some(revision) }))
    }
}

fn clear_server_fields(object: &mut Object) {
    for field in ["uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        object.set_meta(field, Value::Null);
    }
}

fn generate_name(prefix: &str) -> String {
    let mut random = rand::rng();
    let suffix = (0..5).filter_map(|_| NAME_ALPHABET.choose(&mut random).map(|byte| char::from(*byte)));
    prefix.chars().take(58).chain(suffix).collect()
}
