use std::time::{Duration, SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::Account;
use crate::{Error, RegistryLogin, Result, Token, http};

impl Account {
    /// For the registries of the region.
    pub async fn registry_login(&self) -> Result<RegistryLogin> {
        const OPERATION: &str = "GetAuthorizationToken";
        let headers = [
            ("content-type", "application/x-amz-json-1.1"),
            ("x-amz-target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"),
        ];
        let request =
            self.signed("ecr", (&format!("api.ecr.{}", self.region), &self.region), &headers, "{}".into()).await?;
        let answer = &http::send(OPERATION, request).await?["authorizationData"][0];
        let pair = answer["authorizationToken"]
            .as_str()
            .and_then(|pair| String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok());
        let (username, password) =
            pair.as_ref().and_then(|pair| pair.split_once(':')).ok_or_else(|| Error::malformed(OPERATION, "token"))?;
        let expiry = answer["expiresAt"]
            .as_f64()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .unwrap_or_default();
        let lifetime = expiry.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        Ok(RegistryLogin { username: username.into(), token: Token { text: password.into(), lifetime } })
    }
}
