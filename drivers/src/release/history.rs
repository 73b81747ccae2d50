//! A release's revisions, from the labels of Helm's Secrets.

use outfitter_api::{Cause, OWNER_MARK, ObjectRef, Reason, ReleaseRef};
use outfitter_remote::{Connection, Patch, SECRET};
use serde_json::{Value, json};

use super::record::Record;
use crate::{Owner, objects};

/// The revision that we meant to make. Helm copies labels forward, so on any other revision it shows a hand edit.
pub(crate) const REVISION_LABEL: &str = "outfitter.dev/revision";
/// On a revision made by a rollback: the attempt that failed, which is not made again.
pub(crate) const REJECTED_LABEL: &str = "outfitter.dev/rejected";

#[derive(Debug, Clone)]
pub(crate) struct Revision {
    pub(crate) number: i32,
    /// The metadata of its Secret.
    pub(crate) metadata: Value,
}

impl Revision {
    pub(crate) fn new(metadata: Value) -> Option<Self> {
        Some(Self { number: metadata["labels"]["version"].as_str()?.parse().ok()?, metadata })
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.metadata["labels"][key].as_str()
    }

    pub(crate) fn status(&self) -> &str {
        self.label("status").unwrap_or_default()
    }

    pub(crate) fn is_made_by_us(&self) -> bool {
        self.label(REVISION_LABEL) == Some(&self.number.to_string())
    }

    /// In Unix seconds.
    pub(crate) fn modified_at(&self) -> i64 {
        ["modifiedAt", "createdAt"].iter().filter_map(|key| self.label(key)?.parse().ok()).max().unwrap_or(0)
    }

    pub(crate) fn id(&self) -> ObjectRef {
        let text = |field: &str| self.metadata[field].as_str().unwrap_or_default();
        ObjectRef::new(SECRET, text("namespace"), text("name"))
    }

    async fn secret(&self, connection: &Connection) -> Result<Value, Cause> {
        connection
            .read(&self.id())
            .await?
            .ok_or_else(|| Cause::new(Reason::ReleaseChanged, format!("{} has just been deleted", self.id())))
    }

    pub(crate) async fn record(&self, connection: &Connection) -> Result<Record, Cause> {
        let record = Record::decode(self.secret(connection).await?["data"]["release"].as_str().unwrap_or_default());
        record.map_err(|why| Cause::new(Reason::ReleaseUnreadable, format!("{} cannot be read: {why}", self.id())))
    }

    /// Changes labels (null removes one) and the record, unless the Secret has changed since it was listed.
    pub(crate) async fn amend(
        &self,
        connection: &Connection,
        labels: Value,
        record: Option<&Record>,
    ) -> Result<(), Cause> {
        let mut patch = json!({"metadata": {"resourceVersion": self.metadata["resourceVersion"], "labels": labels}});
        record.inspect(|record| patch["data"] = json!({"release": record.encode()}));
        connection.patch(&self.id(), Patch::Merge, &patch).await.map(drop)
    }

    #[expect(clippy::disallowed_methods, reason = "a record is none of the release's objects")]
    async fn delete(&self, connection: &Connection) -> Result<(), Cause> {
        connection.delete(&self.id(), &self.metadata, "Background").await
    }
}

/// In order. While records move, a revision can be there twice, and the copy in the release's namespace comes last.
#[derive(Debug, Default)]
pub(crate) struct History(pub(crate) Vec<Revision>);

/// Records of the release's name that belong to a release in another namespace.
pub(crate) struct NameTaken(pub(crate) Cause);

impl History {
    /// Looks in the release's namespace and in `elsewhere`.
    pub(crate) async fn load(
        connection: &Connection,
        release: &ReleaseRef,
        elsewhere: Option<&str>,
    ) -> Result<Result<Self, NameTaken>, Cause> {
        let mut all = Vec::new();
        for namespace in
            elsewhere.into_iter().chain(release.storage_namespace.as_deref()).chain([release.namespace.as_str()])
        {
            let secrets = connection.secrets(namespace, &format!("owner=helm,name={}", release.name)).await?;
            let found: Vec<_> = secrets
                .into_iter()
                .filter_map(|mut secret| Revision::new(secret.get_mut("metadata")?.take()))
                .collect();
            let in_doubt = |newest: &&Revision| namespace != release.namespace || newest.label(OWNER_MARK).is_none();
            if let Some(newest) = found.iter().max_by_key(|revision| revision.number).filter(in_doubt) {
                let actual = newest.record(connection).await?.namespace().to_owned();
                if actual != release.namespace {
                    let message = format!(
                        "{} is the record of a release in the namespace {actual:?}, and not in {:?}",
                        newest.id(),
                        release.namespace
                    );
                    return Ok(Err(NameTaken(Cause::new(Reason::NotOwned, message))));
                }
            }
            all.extend(found);
        }
        all.sort_by_key(|revision| revision.number);
        Ok(Ok(Self(all)))
    }

    pub(crate) fn latest(&self) -> Option<&Revision> {
        self.0.last()
    }

    pub(crate) fn deployed(&self) -> Option<&Revision> {
        self.0.iter().rfind(|revision| revision.status() == "deployed")
    }

    /// Until then its install hooks have not all run, and an upgrade would skip them.
    pub(crate) fn was_ever_deployed(&self) -> bool {
        self.0.iter().any(|revision| ["deployed", "superseded"].contains(&revision.status()))
    }

    /// The newest mark. A rollback may have brought back labels from before there was one.
    pub(crate) fn owner(&self) -> Option<&str> {
        self.0.iter().rev().find_map(|revision| revision.label(OWNER_MARK))
    }

    pub(crate) fn is_owned_by(&self, owner: &Owner) -> bool {
        self.owner().is_some_and(|mark| owner.owns(mark))
    }

    /// Helm's command line keeps records in the release's namespace only. So records that live elsewhere are moved
    /// there for a run, and back after it. Each is copied before it is deleted, so an interruption loses none.
    pub(crate) async fn move_to(&self, connection: &Connection, namespace: &str) -> Result<(), Cause> {
        for revision in self.0.iter().filter(|revision| revision.metadata["namespace"] != namespace) {
            let is_copy =
                |other: &Revision| other.number == revision.number && other.metadata["namespace"] == namespace;
            if !self.0.iter().any(is_copy) {
                let (secret, id) =
                    (revision.secret(connection).await?, ObjectRef { namespace: namespace.into(), ..revision.id() });
                let metadata = json!({"name": id.name, "labels": secret["metadata"]["labels"]});
                objects::ensure_namespace(connection, namespace).await?;
                let copy = json!({"apiVersion": "v1", "kind": "Secret", "type": secret["type"], "metadata": metadata, "data": secret["data"]});
                connection.create(&id, &copy).await.map_err(|error| error.about(&id))?;
            }
            revision.delete(connection).await?;
        }
        Ok(())
    }

    /// Makes room for a run, as far as earlier failures allow. So retries push out nothing that was good. Returns the rest.
    pub(crate) async fn make_room(&self, connection: &Connection, limit: usize) -> Result<Self, Cause> {
        let mut surplus = self.surplus(limit, 1);
        surplus.retain(|revision| revision.status() == "failed");
        self.without(connection, &surplus).await
    }

    pub(crate) async fn trim(&self, connection: &Connection, limit: usize) -> Result<(), Cause> {
        self.without(connection, &self.surplus(limit, 0)).await.map(drop)
    }

    /// What must go if `coming` more are to fit: failed ones first, then the oldest. A `limit` of 0 is none.
    fn surplus(&self, limit: usize, coming: usize) -> Vec<&Revision> {
        let mut all = Vec::from_iter(&self.0);
        all.dedup_by_key(|revision| revision.number);
        let count = if limit == 0 { 0 } else { (all.len() + coming).saturating_sub(limit) };
        all.pop();
        all.retain(|revision| revision.status() != "deployed");
        all.sort_by_key(|revision| revision.status() != "failed");
        all.truncate(count);
        all
    }

    async fn without(&self, connection: &Connection, surplus: &[&Revision]) -> Result<Self, Cause> {
        let (gone, kept) =
            self.0.iter().cloned().partition(|revision| surplus.iter().any(|other| other.number == revision.number));
        Self(gone).purge(connection).await.map(|()| Self(kept))
    }

    /// Oldest first, so that what is left after an interruption still says that the release is uninstalled.
    pub(crate) async fn purge(&self, connection: &Connection) -> Result<(), Cause> {
        for revision in &self.0 {
            revision.delete(connection).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_go_first_and_the_deployed_and_the_latest_never() {
        for (statuses, limit, expected) in [
            ("superseded failed superseded deployed", 3, vec![2]),
            ("superseded failed superseded deployed", 1, vec![2, 1, 3]),
            ("superseded deployed failed failed", 1, vec![3, 1]),
            ("superseded failed deployed", 0, vec![]),
        ] {
            let revision =
                |(status, number): (&str, i32)| Revision { number, metadata: json!({"labels": {"status": status}}) };
            let history = History(statuses.split(' ').zip(1..).map(revision).collect());
            assert_eq!(Vec::from_iter(history.surplus(limit, 0).iter().map(|revision| revision.number)), expected);
        }
    }
}
