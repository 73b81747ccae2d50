//! Clients of EKS, IAM and AKS. They take and give plain types and decide nothing, and the AWS SDK stays in here.

mod aks;
mod aws;
pub mod eks;
mod error;

pub use aks::{Aks, AksCluster, AzureLogin};
pub use aws::{Account, Aws, Identity, Keys, Role, Token};
pub use error::{Error, ErrorKind};

pub type Tags = std::collections::BTreeMap<String, String>;
pub type Result<T> = std::result::Result<T, Error>;

/// It follows no redirect, since its requests carry credentials.
fn http_client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
    builder.build().map_err(|error| Error::unanswered("HTTP", &error))
}

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
