use std::sync::Arc;

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::{Api, Client, api::PostParams};

use super::{Access, User, cache::Cache};
use crate::error::ApiError;

/// Asks the hub what a user may do.
#[derive(Clone)]
pub struct Authorizer {
    reviews: Api<SubjectAccessReview>,
    cache: Arc<Cache<Decision>>,
}

#[derive(Clone)]
enum Decision {
    Allow,
    Deny { reason: String },
}

impl Authorizer {
    pub fn new(hub: Client) -> Self {
        Self { reviews: Api::all(hub), cache: Arc::default() }
    }

    /// Fails with 403 if the user may not, and with 500 if the hub cannot say.
    pub(crate) async fn require(&self, user: &User, access: &Access) -> Result<(), ApiError> {
        // The hub never asks its authorizers about this group either.
        if user.is_in("system:masters") {
            return Ok(());
        }
        match self.cache.get((user, access), Box::pin(self.ask(user, access))).await? {
            Decision::Allow => Ok(()),
            Decision::Deny { reason } => Err(access.denied(user, &reason)),
        }
    }

    async fn ask(&self, user: &User, access: &Access) -> Result<Decision, ApiError> {
        let question = SubjectAccessReview { spec: access.review_for(user), ..Default::default() };
        let params = PostParams::default();
        let answer = super::review(|| self.reviews.create(&params, &question)).await;
        let status = answer
            .map_err(|why| ApiError::internal(format!("authorization failed: {why}")))?
            .status
            .unwrap_or_default();
        Ok(if status.allowed { Decision::Allow } else { Decision::Deny { reason: status.reason.unwrap_or_default() } })
    }
}
