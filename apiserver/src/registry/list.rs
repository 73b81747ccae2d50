//! Get and list.

use std::{sync::Arc, time::Duration};

use outfitter_storage::{Record, Revision, Snapshot};

use super::{Resource, continue_token::ContinueToken};
use crate::{
    error::ApiError,
    object::{Encoded, field_label},
    selector::{FieldSelector, LabelSelector},
};

/// How long a read waits for a revision that lies in the future.
const FUTURE_REVISION_TIMEOUT: Duration = Duration::from_secs(3);

/// Which state a read may show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResourceVersionMatch {
    MostRecent,
    NotOlderThan(Revision),
    Exact(Revision),
}

/// Which objects a list or a watch covers.
#[derive(Debug, Clone, Default)]
pub(crate) struct SelectionPredicate {
    pub(crate) namespace: Option<String>,
    pub(crate) labels: LabelSelector,
    pub(crate) fields: FieldSelector,
}

impl SelectionPredicate {
    pub(super) fn matches(&self, record: &Record) -> bool {
        let stored = &record.content.labels;
        self.labels.matches(|key| stored.get(key))
            && self.fields.0.iter().all(|term| {
                term.accepts(match term.path.as_str() {
                    "metadata.namespace" => namespace_and_name(record).0,
                    "metadata.name" => namespace_and_name(record).1,
                    path => stored.get(&field_label(path)).unwrap_or_default(),
                })
            })
    }
}

/// The namespace and name of a stored object.
pub(super) fn namespace_and_name(record: &Record) -> (&str, &str) {
    record.key.split_once('/').and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default()
}

pub(crate) struct ListResult {
    pub(crate) records: Vec<Arc<Record>>,
    pub(crate) revision: Revision,
    pub(crate) continue_token: Option<String>,
    /// Known only without selectors.
    pub(crate) remaining: Option<usize>,
}

impl Resource {
    pub(crate) async fn get(
        &self,
        namespace: &str,
        name: &str,
        version_match: ResourceVersionMatch,
    ) -> Result<Encoded, ApiError> {
        let snapshot = self.snapshot(version_match).await?;
        let record =
            snapshot.get(&self.kind.key(namespace, name)).ok_or_else(|| ApiError::not_found(self.object_id(name)))?;
        Ok(Encoded::from(&**record))
    }

    pub(crate) async fn list(
        &self,
        selection: &SelectionPredicate,
        version_match: ResourceVersionMatch,
        limit: Option<usize>,
        continue_token: Option<&str>,
    ) -> Result<ListResult, ApiError> {
        self.check_selection(selection)?;
        let token = continue_token.map(str::parse::<ContinueToken>).transpose().map_err(ApiError::bad_request)?;
        let snapshot = match &token {
            Some(ContinueToken { revision: Some(revision), after }) => self
                .snapshot(ResourceVersionMatch::Exact(*revision))
                .await
                .map_err(|error| match error.code().as_u16() {
                    410 => {
                        ApiError::expired_continue(ContinueToken { revision: None, after: after.clone() }.to_string())
                    }
                    _ => error,
                })?,
            Some(_) => self.snapshot(ResourceVersionMatch::MostRecent).await?,
            None => self.snapshot(version_match).await?,
        };

        let prefix = self.prefix(selection.namespace.as_deref());
        let after = token.map(|token| format!("{prefix}{}", token.after));
        let mut matching = snapshot.range(&prefix, after.as_deref()).filter(|record| selection.matches(record));
        let records: Vec<_> = matching.by_ref().take(limit.unwrap_or(usize::MAX)).cloned().collect();
        let last = matching.next().and(records.last());
        let revision = snapshot.revision();
        let continue_token =
            last.map(|last| ContinueToken { revision: Some(revision), after: last.key[prefix.len()..].into() });
        let countable = last.is_some() && selection.labels.is_empty() && selection.fields.0.is_empty();
        let remaining = countable.then(|| 1 + matching.count());
        Ok(ListResult { continue_token: continue_token.map(|token| token.to_string()), records, revision, remaining })
    }

    pub(super) fn check_selection(&self, selection: &SelectionPredicate) -> Result<(), ApiError> {
        let known = |path| {
            ["metadata.name", "metadata.namespace"].contains(&path) || self.kind.selectable_fields.contains(&path)
        };
        match selection.fields.0.iter().find(|term| !known(term.path.as_str())) {
            Some(term) => Err(ApiError::bad_request(format!("field label not supported: {}", term.path))),
            None => Ok(()),
        }
    }

    pub(super) async fn snapshot(&self, version_match: ResourceVersionMatch) -> Result<Snapshot, ApiError> {
        let cache = self.api.store.cache();
        if let ResourceVersionMatch::NotOlderThan(revision) | ResourceVersionMatch::Exact(revision) = version_match {
            let reached = tokio::time::timeout(FUTURE_REVISION_TIMEOUT, cache.wait_for(revision)).await;
            reached.map_err(|_| ApiError::too_large_resource_version(revision, cache.latest().revision()))?;
        }
        match version_match {
            ResourceVersionMatch::MostRecent => Ok(self.api.store.snapshot().await?),
            ResourceVersionMatch::NotOlderThan(_) => Ok(cache.latest()),
            ResourceVersionMatch::Exact(revision) => cache.at(revision).await.map_err(ApiError::expired),
        }
    }
}
