//! Talking to repositories and registries.

mod client;
mod cloud;
pub(crate) mod cosign;
mod credentials;
mod login;
mod registry;

pub(crate) use self::{
    client::{ANSWER_LIMIT, Client, Download, Downloads, Subject, is_same_host, local},
    credentials::{Keys, SshKey},
    registry::{Registry, Stored, digest_of},
};
pub use self::{
    cloud::{CloudIdentity, CloudLogins},
    credentials::Credentials,
    login::Login,
};
