use std::sync::Arc;

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::{Api, Client, api::PostParams};

use super::{
    access::Access,
    cache::{ReviewCache, TTL},
    retry::with_retries,
    user::User,
};
use crate::error::ApiError;

/// The hub never asks its authorizers about this group either.
const MASTERS: &str = "system:masters";

/// Asks the hub what a user may do.
#[derive(Clone)]
pub struct Authorizer {
    reviews: Api<SubjectAccessReview>,
    cache: Arc<ReviewCache<Decision>>,
    /// No rule lists it, so one that allows it allows every name. A rule can list the empty name.
    unlisted_name: Arc<str>,
}

#[derive(Clone)]
enum Decision {
    Allow { by_rbac: bool },
    Deny { reason: String },
}

impl Authorizer {
    pub fn new(hub: Client) -> Self {
        Self {
            reviews: Api::all(hub),
            cache: Arc::new(ReviewCache::new(TTL)),
            unlisted_name: format!("any-{}", uuid::Uuid::new_v4()).into(),
        }
    }

    /// Fails with 403 if the user may not, and with 500 if the hub cannot say.
    pub(crate) async fn authorize(&self, user: &User, access: &Access) -> Result<(), ApiError> {
        if user.is_in(MASTERS) {
            return Ok(());
        }
        match self.decide(user, access).await? {
            Decision::Allow { .. } => Ok(()),
            Decision::Deny { reason } => Err(access.denied(user, &reason)),
        }
    }

    /// Like `authorize`, but first asks whether RBAC allows it for any name, so that one answer serves many requests.
    /// Another authorizer may go by the name, so its yes does not count, and a deletion is always asked about by name.
    pub(crate) async fn authorize_any_name_first(&self, user: &User, access: &Access) -> Result<(), ApiError> {
        if !access.name.is_empty() && access.verb != "delete" && !user.is_in(MASTERS) {
            let any = Access { name: self.unlisted_name.to_string(), ..access.clone() };
            if matches!(self.decide(user, &any).await?, Decision::Allow { by_rbac: true }) {
                return Ok(());
            }
        }
        self.authorize(user, access).await
    }

    async fn decide(&self, user: &User, access: &Access) -> Result<Decision, ApiError> {
        self.cache.get((user, access), || Box::pin(self.review(user, access))).await
    }

    async fn review(&self, user: &User, access: &Access) -> Result<Decision, ApiError> {
        let request = SubjectAccessReview { spec: access.review_for(user), ..Default::default() };
        let params = PostParams::default();
        let response = with_retries(|| self.reviews.create(&params, &request)).await;
        let status = response
            .map_err(|why| ApiError::internal(format!("authorization failed: {why}")))?
            .status
            .unwrap_or_default();
        let reason = status.reason.unwrap_or_default();
        Ok(if status.allowed {
            Decision::Allow { by_rbac: reason.starts_with("RBAC: allowed by") }
        } else {
            Decision::Deny { reason }
        })
    }
}
