//! Clients of EKS, IAM and AKS. They take and give plain types and decide nothing, and the AWS SDK stays in here.

mod aks;
mod aws;
pub mod eks;
mod error;
mod http;

pub use aks::{Aks, AksCluster, AzureLogin};
pub use aws::{Account, Aws, Identity, Keys, Role, Token};
pub use error::{Error, ErrorKind, Result};

pub type Tags = std::collections::BTreeMap<String, String>;
