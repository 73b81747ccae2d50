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

/// Asks the hub what a user may do. An answer is cached by all that was asked, since any authorizer may go by any of it.
#[derive(Clone)]
pub struct Authorizer {
    reviews: Api<SubjectAccessReview>,
    cache: Arc<ReviewCache<Decision>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Decision {
    pub(crate) allowed: bool,
    pub(crate) reason: String,
}

impl Authorizer {
    pub fn new(hub: Client) -> Self {
        Self { reviews: Api::all(hub), cache: Arc::new(ReviewCache::new(TTL)) }
    }

    /// Fails with 403 if the user may not, and with 500 if the hub cannot say.
    pub(crate) async fn authorize(&self, user: &User, access: &Access) -> Result<(), ApiError> {
        let Decision { allowed, reason } = self.decide(user, access).await?;
        if allowed { Ok(()) } else { Err(access.denied(user, &reason)) }
    }

    pub(crate) async fn decide(&self, user: &User, access: &Access) -> Result<Decision, ApiError> {
        if user.is_in(MASTERS) {
            return Ok(Decision { allowed: true, reason: String::new() });
        }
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
        Ok(Decision { allowed: status.allowed, reason: status.reason.unwrap_or_default() })
    }
}

#[cfg(test)]
mod tests {
    use http::{Request, Response};
    use kube::client::Body;
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn what_rbac_allows_for_other_names_says_nothing_of_one_that_another_authorizer_denies() {
        let hub = tower::service_fn(async |request: Request<Body>| {
            let review: Value = serde_json::from_slice(&request.into_body().collect_bytes().await.unwrap()).unwrap();
            let allowed = review["spec"]["resourceAttributes"]["name"] != "private";
            let answer = json!({"spec": {}, "status": {"allowed": allowed, "reason": "RBAC: allowed by a binding"}});
            Ok::<_, std::convert::Infallible>(Response::new(Body::from(answer.to_string().into_bytes())))
        });
        let (authorizer, user) = (Authorizer::new(Client::new(hub, "")), User::default());
        for (name, expected) in [("public", true), ("private", false), ("public", true)] {
            let access = Access::core("get", "things", "n", Some(name.into()));
            assert_eq!(authorizer.authorize(&user, &access).await.is_ok(), expected, "{name}");
        }
    }
}
