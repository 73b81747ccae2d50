//! The API server alone.

mod differential;
mod hub;
