//! Get and list.

use std::{sync::Arc, time::Duration};

use outfitter_storage::{Record, Revision, Snapshot};

use super::{Resource, page::PageToken};
use crate::{
    error::ApiError,
    object::{Encoded, field_label},
    selector::{FieldSelector, LabelSelector},
};

/// How long a read waits for a revision that lies in the future.
const FUTURE_PATIENCE: Duration = Duration::from_secs(3);

/// Which state a read may show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Latest,
    AtLeast(Revision),
    Exactly(Revision),
}

/// Which objects a list or a watch covers.
#[derive(Debug, Clone, Default)]
pub(crate) struct Selection {
    pub(crate) namespace: Option<String>,
    pub(crate) labels: LabelSelector,
    pub(crate) fields: FieldSelector,
}

impl Selection {
    pub(super) fn matches(&self, record: &Record) -> bool {
        let stored = &record.content.labels;
        self.labels.matches(|key| stored.get(key))
            && self.fields.0.iter().all(|term| {
                term.accepts(match term.path.as_str() {
                    "metadata.namespace" => identity(record).0,
                    "metadata.name" => identity(record).1,
                    path => stored.get(&field_label(path)).unwrap_or_default(),
                })
            })
    }
}

/// The namespace and name of a stored object.
pub(super) fn identity(record: &Record) -> (&str, &str) {
    record.key.split_once('/').and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default()
}

pub(crate) struct Listing {
    pub(crate) records: Vec<Arc<Record>>,
    pub(crate) revision: Revision,
    pub(crate) continue_token: Option<String>,
    /// Known only without selectors.
    pub(crate) remaining: Option<usize>,
}

impl Resource {
    pub(crate) async fn get(&self, namespace: &str, name: &str, freshness: Freshness) -> Result<Encoded, ApiError> {
        let snapshot = self.snapshot(freshness).await?;
        let record =
            snapshot.get(&self.kind.key(namespace, name)).ok_or_else(|| ApiError::not_found(self.subject(name)))?;
        Ok(Encoded::from(&**record))
    }

    pub(crate) async fn list(
        &self,
        selection: &Selection,
        freshness: Freshness,
        limit: Option<usize>,
        continue_token: Option<&str>,
    ) -> Result<Listing, ApiError> {
        self.check_selection(selection)?;
        let token = continue_token.map(str::parse::<PageToken>).transpose().map_err(ApiError::bad_request)?;
        let snapshot = match &token {
            Some(PageToken { revision: Some(revision), after }) => {
                self.snapshot(Freshness::Exactly(*revision)).await.map_err(|error| match error.code().as_u16() {
                    410 => ApiError::expired_page(PageToken { revision: None, after: after.clone() }.to_string()),
                    _ => error,
                })?
            }
            Some(_) => self.snapshot(Freshness::Latest).await?,
            None => self.snapshot(freshness).await?,
        };

        let prefix = self.prefix(selection.namespace.as_deref());
        let after = token.map(|token| format!("{prefix}{}", token.after));
        let mut matching = snapshot.range(&prefix, after.as_deref()).filter(|record| selection.matches(record));
        let records: Vec<_> = matching.by_ref().take(limit.unwrap_or(usize::MAX)).cloned().collect();
        let last = matching.next().and(records.last());
        let revision = snapshot.revision();
        let continue_token =
            last.map(|last| PageToken { revision: Some(revision), after: last.key[prefix.len()..].into() });
        let countable = last.is_some() && selection.labels.is_empty() && selection.fields.0.is_empty();
        let remaining = countable.then(|| 1 + matching.count());
        Ok(Listing { continue_token: continue_token.map(|token| token.to_string()), records, revision, remaining })
    }

    pub(super) fn check_selection(&self, selection: &Selection) -> Result<(), ApiError> {
        let known = |path| {
            ["metadata.name", "metadata.namespace"].contains(&path) || self.kind.selectable_fields.contains(&path)
        };
        match selection.fields.0.iter().find(|term| !known(term.path.as_str())) {
            Some(term) => Err(ApiError::bad_request(format!("field label not supported: {}", term.path))),
            None => Ok(()),
        }
    }

    pub(super) async fn snapshot(&self, freshness: Freshness) -> Result<Snapshot, ApiError> {
        let view = self.api.store.view();
        if let Freshness::AtLeast(revision) | Freshness::Exactly(revision) = freshness {
            let reached = tokio::time::timeout(FUTURE_PATIENCE, view.reached(revision)).await;
            reached.map_err(|_| ApiError::future_revision(revision, view.latest().revision()))?;
        }
        match freshness {
            Freshness::Latest => Ok(self.api.store.snapshot().await?),
            Freshness::AtLeast(_) => Ok(view.latest()),
            Freshness::Exactly(revision) => view.at(revision).await.map_err(ApiError::expired),
        }
    }
}
