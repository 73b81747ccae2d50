//! The API server alone.
