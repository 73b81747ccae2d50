use outfitter_api::Cause;
use outfitter_plan::Manifest;
use outfitter_remote::{CallError, Connection, FIELD_MANAGER, Patch};
use serde_json::{Value, json};

use super::HELM_MANAGER;

/// How a component's objects are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    Outfitter,
    Helm,
    /// For objects that server-side apply would refuse.
    HelmClientSide,
}

impl Writer {
    pub(crate) fn manager(self) -> &'static str {
        if self == Self::Outfitter { FIELD_MANAGER } else { HELM_MANAGER }
    }

    /// What the object would be.
    pub(super) async fn dry_run(
        self,
        connection: &Connection,
        Manifest { id, body }: &Manifest,
    ) -> Result<Value, CallError> {
        if self != Self::HelmClientSide {
            return connection.try_patch(id, Patch::Apply { manager: self.manager(), dry_run: true }, body).await;
        }
        match connection.try_patch(id, Patch::DryMerge, body).await {
            Err(error) if error.has_code(404) => connection.check_create(id, body).await.map(|()| body.clone()),
            outcome => outcome,
        }
    }

    /// `paths` are the places where it differs, and none if it is missing.
    pub(crate) async fn put_back(
        self,
        connection: &Connection,
        Manifest { id, body }: &Manifest,
        paths: &[String],
    ) -> Result<Value, Cause> {
        match self {
            Self::Outfitter | Self::Helm => connection.apply(id, self.manager(), body).await,
            Self::HelmClientSide if paths.is_empty() => {
                connection.create(id, body).await.map_err(|error| error.about(id))
            }
            Self::HelmClientSide => {
                let is_item = |path: &str| {
                    path.rsplit_once('/').and_then(|(list, _)| body.pointer(list)).is_some_and(Value::is_array)
                };
                let set = |path: &String| json!({"op": if is_item(path) { "replace" } else { "add" }, "path": path, "value": body.pointer(path)});
                connection.patch(id, Patch::Json { manager: self.manager() }, &paths.iter().map(set).collect()).await
            }
        }
    }
}
