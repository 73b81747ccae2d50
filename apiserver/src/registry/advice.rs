//! What a write would lead to, as told by whoever acts on the kind.

use std::sync::Arc;

use serde_json::Value;

use super::{Reference, Registry, Resource};
use crate::{
    error::ApiError,
    object::{Encoded, Object, Subresource},
    write::{Caller, WriteRequest},
};

/// It is given objects as they would be stored.
#[async_trait::async_trait]
pub trait Advisor: Send + Sync {
    /// For a user's change of a spec, a deletion, and any dry run.
    async fn warnings(&self, object: &Value, dry_run: bool) -> Vec<String>;

    /// What a user's write makes the server use beyond what its spec names. `old` is `None` for a creation and for a plan.
    async fn references(&self, _object: &Value, _old: Option<&Value>) -> Result<Vec<Reference>, ApiError> {
        Ok(Vec::new())
    }

    /// The answer to a dry-run patch with the parameter `plan`, whose value is `after`.
    async fn plan(&self, object: &Value, after: &str) -> Result<Value, ApiError>;
}

impl Registry {
    /// Only the first for a kind counts.
    pub fn set_advisor(&self, plural: &str, advisor: Arc<dyn Advisor>) {
        self.resource(plural).map(|resource| resource.advisor.set(advisor));
    }
}

impl Resource {
    pub(super) async fn add_advisor_warnings(&self, request: &WriteRequest, object: &Object) {
        let is_wanted =
            matches!(request.caller, Caller::User(_)) && request.subresource == Subresource::None && !request.is_plan;
        if let Some(advisor) = self.advisor.get().filter(|_| is_wanted) {
            advisor
                .warnings(object.value(), request.dry_run)
                .await
                .into_iter()
                .for_each(|warning| request.warn(warning));
        }
    }

    pub(super) async fn indirect_references(
        &self,
        object: &Object,
        old: Option<&Object>,
    ) -> Result<Vec<Reference>, ApiError> {
        let Some(advisor) = self.advisor.get() else { return Ok(Vec::new()) };
        advisor.references(object.value(), old.map(Object::value)).await
    }

    /// A plan shows what the spec's references hold, so it needs the rights to them even if the spec is unchanged.
    pub(crate) async fn plan(&self, request: &WriteRequest, object: &Encoded, after: &str) -> Result<Value, ApiError> {
        let advisor = self
            .advisor
            .get()
            .ok_or_else(|| ApiError::bad_request(format!("this server makes no plan for a {}", self.kind.name)))?;
        let object = object.decode()?;
        let references =
            [self.kind.strategy.references(object.value()), self.indirect_references(&object, None).await?];
        self.authorize_references(request, &object, references.concat()).await?;
        advisor.plan(object.value(), after).await
    }
}
