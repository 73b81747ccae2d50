//! The API server alone.

mod authentication;
mod authorization;
mod clients;
mod controllers;
mod differential;
mod documents;
mod hub;
mod limits;
mod lists;
mod policies;
mod watches;
mod webhooks;
mod writes;
