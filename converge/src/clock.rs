use k8s_openapi::jiff::Timestamp;

/// The time of day. It keeps up with tokio's clock, which a simulation runs ahead.
pub(crate) fn now() -> Timestamp {
    let lead = tokio::time::Instant::now().into_std().saturating_duration_since(std::time::Instant::now());
    Timestamp::now().saturating_add(lead).unwrap_or(Timestamp::MAX)
}
