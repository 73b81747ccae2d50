//! Clients of AWS, Azure and Google Cloud. They take and give plain types and decide nothing, and the SDKs stay in here.

mod aws;
mod azure;
pub mod eks;
mod error;
mod google;
mod http;

use std::time::Duration;

pub use aws::{Account, Aws, Identity, Keys, OidcProvider, Role, Stack, StackState};
pub use azure::{AksCluster, Azure, AzureLogin};
pub use error::{Error, ErrorKind, Result};
pub use google::{GkeCluster, Google, GoogleIdentity};

pub type Tags = std::collections::BTreeMap<String, String>;

/// It is a credential, so it has no `Debug`.
#[derive(Clone)]
pub struct Token {
    pub text: String,
    /// It is valid for at least this long.
    pub lifetime: Duration,
}

/// For a registry. The token is its password.
pub struct RegistryLogin {
    pub username: String,
    pub token: Token,
}
