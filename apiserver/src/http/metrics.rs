use std::time::Duration;

use http::StatusCode;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::response::{self, Response};
use crate::error::ApiError;

const VERBS: [&str; 8] = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];

/// No label holds a caller's own text, so their number is bounded.
#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    verb: &'static str,
    resource: &'static str,
    code: u16,
}

pub(super) struct Metrics {
    all: Registry,
    pub(super) store_up: Gauge,
    requests: Family<RequestLabels, Counter>,
    durations: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Metrics {
    pub(super) fn new(mut all: Registry) -> Self {
        let requests = Family::default();
        let durations: Family<_, Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.00025, 4.0, 10)));
        all.register("requests", "Requests that were answered", requests.clone());
        all.register("request_duration_seconds", "Time until an answer begins", durations.clone());
        let store_up = Gauge::default();
        store_up.set(1);
        all.register("store_up", "1 if the store answered the last readiness probe", store_up.clone());
        Self { all, store_up, requests, durations }
    }

    pub(super) fn count(&self, verb: &str, resource: &'static str, code: StatusCode, duration: Duration) {
        let verb = VERBS.into_iter().find(|known| *known == verb).unwrap_or("other");
        self.requests.get_or_create(&RequestLabels { verb, resource, code: code.as_u16() }).inc();
        self.durations.get_or_create(&[("verb", verb)]).observe(duration.as_secs_f64());
    }

    pub(super) fn serve(&self) -> Result<Response, ApiError> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.all).map_err(ApiError::internal)?;
        Ok(response::full(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text))
    }
}
