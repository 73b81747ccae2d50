use outfitter_api::{Cause, ReleaseRef};

use super::history::{History, NameTaken};
use crate::{Attempt, HelmCli};

/// One release, during one attempt.
pub(crate) struct Release<'a> {
    pub(crate) at: &'a Attempt<'a>,
    pub(crate) helm: &'a HelmCli,
    pub(crate) id: ReleaseRef,
    /// Where its records may still be, after `storageNamespace` has changed.
    pub(crate) former_storage_namespace: Option<String>,
}

impl<'a> Release<'a> {
    /// Records move from where the inventory has them by way of the release's own namespace, where they are always
    /// looked for.
    pub(crate) fn new(at: &'a Attempt<'a>, helm: &'a HelmCli, recorded: &ReleaseRef, wanted: &ReleaseRef) -> Self {
        let (mut id, mut former_storage_namespace) = (wanted.clone(), None);
        if recorded != wanted {
            (id.storage_namespace, former_storage_namespace) = (None, recorded.storage_namespace.clone());
        }
        Self { at, helm, id, former_storage_namespace }
    }

    /// As it is once no helm of ours is at work on it.
    pub(crate) async fn history(&self) -> Result<Result<History, NameTaken>, Cause> {
        self.helm.until_idle(self.at.connection, &self.id).await;
        History::load(self.at.connection, &self.id, self.former_storage_namespace.as_deref()).await
    }

    /// `None` if it is absent, or someone else's.
    pub(crate) async fn own_history(&self) -> Result<Option<History>, Cause> {
        Ok(self.history().await?.ok().filter(|history| history.is_owned_by(self.at.owner)))
    }
}
