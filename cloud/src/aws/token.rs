//! The bearer token of EKS: a presigned call of STS, which the cluster makes to learn who signed it.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SignatureLocation, SigningInstructions, SigningSettings, sign},
    sign::v4::SigningParams,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::Account;
use crate::{Error, Result};

/// EKS counts this from the signature, whatever the URL says.
const LIFETIME: Duration = Duration::from_secs(15 * 60);

pub struct Token {
    pub text: String,
    /// It is shorter if the credentials end sooner.
    pub lifetime: Duration,
}

impl Account {
    pub async fn token(&self, cluster: &str) -> Result<Token> {
        let (credentials, now) = (self.source.current().await?, SystemTime::now());
        let left = credentials.expiry().map_or(LIFETIME, |end| end.duration_since(now).unwrap_or_default());
        let domain = if self.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let mut url = format!("https://sts.{}.{domain}/?Action=GetCallerIdentity&Version=2011-06-15", self.region);
        let mut settings = SigningSettings::default();
        (settings.signature_location, settings.expires_in) =
            (SignatureLocation::QueryParams, Some(Duration::from_secs(60)));
        let request = Unsigned {
            service: "sts",
            region: &self.region,
            method: "GET",
            url: &url,
            header: ("x-k8s-aws-id", cluster),
            body: "",
        };
        let signature = request.sign(credentials, settings)?;
        url +=
            &format!("&{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(signature.params()).finish());
        Ok(Token { text: format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url)), lifetime: left.min(LIFETIME) })
    }
}

pub(super) struct Unsigned<'a> {
    pub(super) service: &'a str,
    pub(super) region: &'a str,
    pub(super) method: &'a str,
    pub(super) url: &'a str,
    pub(super) header: (&'a str, &'a str),
    pub(super) body: &'a str,
}

impl Unsigned<'_> {
    pub(super) fn sign(&self, credentials: Credentials, settings: SigningSettings) -> Result<SigningInstructions> {
        let failed = |error: &dyn std::error::Error| Error::unanswered("signing", error);
        let identity = credentials.into();
        let parameters = SigningParams::builder().identity(&identity).region(self.region).name(self.service);
        let parameters =
            parameters.time(SystemTime::now()).settings(settings).build().map_err(|error| failed(&error))?;
        SignableRequest::new(
            self.method,
            self.url,
            [self.header].into_iter(),
            SignableBody::Bytes(self.body.as_bytes()),
        )
        .and_then(|request| sign(request, &parameters.into()))
        .map(|signed| signed.into_parts().0)
        .map_err(|error| failed(&error))
    }
}
