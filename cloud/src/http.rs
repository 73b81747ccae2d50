use std::time::Duration;

use crate::{Error, Result};

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// It follows no redirect, since its requests carry credentials.
pub(crate) fn client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REQUEST_TIMEOUT);
    builder.build().map_err(|error| Error::unavailable("HTTP", &error))
}
