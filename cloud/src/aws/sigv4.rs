//! Signs the requests that no SDK client makes.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign},
    sign::v4::SigningParams,
};

use crate::{Error, Result};

pub(super) struct UnsignedRequest<'a> {
    pub(super) service: &'a str,
    pub(super) region: &'a str,
    pub(super) method: &'a str,
    pub(super) url: &'a str,
    pub(super) headers: &'a [(&'a str, &'a str)],
    pub(super) body: &'a str,
}

impl UnsignedRequest<'_> {
    pub(super) fn sign(&self, credentials: Credentials, settings: SigningSettings) -> Result<SigningInstructions> {
        let failed = |error: &dyn std::error::Error| Error::unavailable("signing", error);
        let identity = credentials.into();
        let parameters = SigningParams::builder().identity(&identity).region(self.region).name(self.service);
        let parameters =
            parameters.time(SystemTime::now()).settings(settings).build().map_err(|error| failed(&error))?;
        SignableRequest::new(
            self.method,
            self.url,
            self.headers.iter().copied(),
            SignableBody::Bytes(self.body.as_bytes()),
        )
        .and_then(|request| sign(request, &parameters.into()))
        .map(|signed| signed.into_parts().0)
        .map_err(|error| failed(&error))
    }
}
