//! Authentication and authorization, both delegated to the hub.

mod access;
mod authenticator;
mod authorizer;
mod cache;
mod config;
mod headers;
mod impersonation;
mod retry;
mod user;

pub(crate) use self::{
    access::Access, authenticator::Peer, authorizer::Decision, impersonation::impersonate, user::User,
};
pub use self::{authenticator::Authenticator, authorizer::Authorizer};
