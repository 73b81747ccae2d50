//! The API server alone.

mod authentication;
mod authorization;
mod certificates;
mod clients;
mod controllers;
mod crashes;
mod differential;
mod documents;
mod fixtures;
mod hub;
mod limits;
mod linearizability;
mod lists;
mod manifests;
mod policies;
mod watches;
mod webhooks;
mod writes;
