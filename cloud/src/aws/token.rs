//! The bearer token of EKS: a presigned call of STS, which the cluster makes to learn who signed it.

use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{SignatureLocation, SigningSettings};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::{Account, sigv4::UnsignedRequest};
use crate::{Result, Token};

/// EKS counts this from the signature, whatever the URL says.
const LIFETIME: Duration = Duration::from_secs(15 * 60);

impl Account {
    pub async fn token(&self, cluster: &str) -> Result<Token> {
        let (credentials, now) = (self.credentials.current().await?, SystemTime::now());
        let left = credentials.expiry().map_or(LIFETIME, |end| end.duration_since(now).unwrap_or_default());
        let domain = self.partition().domain;
        let mut url = format!("https://sts.{}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15", self.region);
        let mut settings = SigningSettings::default();
        (settings.signature_location, settings.expires_in) =
            (SignatureLocation::QueryParams, Some(Duration::from_secs(60)));
        let request = UnsignedRequest {
            service: "sts",
            region: &self.region,
            method: "GET",
            url: &url,
            headers: &[("x-k8s-aws-id", cluster)],
            body: "",
        };
        let signature = request.sign(credentials, settings)?;
        url +=
            &format!("&{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(signature.params()).finish());
        Ok(Token { text: format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url)), lifetime: left.min(LIFETIME) })
    }
}
