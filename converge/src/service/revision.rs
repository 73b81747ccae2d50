//! Reads what a service's revision pins: what its ranges mean, and what `valuesFrom` holds.

use outfitter_api::{
    Cause, Chart, ConfigKind, ManagedService, PinnedValues, PinnedVersion, Readiness, Revision, RevisionContent,
};
use outfitter_plan::{
    Installation,
    fleet::Fleet,
    revision::{Input, inputs, is_unused, pin_values, pin_version, with_pins},
};
use outfitter_remote::{Hub, Waker};
use outfitter_sources::{ChartSource, Charts};

/// A service's current revision, or why that is not known.
pub(super) type Current = Result<RevisionContent, (Readiness, Cause)>;

pub(super) struct Revisions<'a> {
    pub(super) service: &'a ManagedService,
    pub(super) hub: &'a Hub,
    pub(super) charts: &'a Charts,
    pub(super) installation: &'a Installation,
    pub(super) waker: Waker,
}

impl Revisions<'_> {
    pub(super) async fn current(&self, fleet: &Fleet<'_>) -> Current {
        let (mut versions, mut values) = (Vec::new(), Vec::new());
        for input in inputs(fleet) {
            match input {
                Input::Range(chart) => match self.version(fleet, &chart).await {
                    // Without a rollout each ClusterAddon reports it, and goes on with its other components.
                    Err((Readiness::Stalled, _)) if self.service.spec.rollout.is_none() || is_unused(fleet, &chart) => {
                    }
                    pin => versions.push(pin?),
                },
                Input::Values(source) => {
                    let pin = self.values(source.kind, &source.name, &source.key).await;
                    values.push(pin.map_err(|cause| (Readiness::Stalled, cause))?);
                }
            }
        }
        Ok(with_pins(self.installation, self.service, versions, values))
    }

    /// Whether the values that an earlier revision pinned can still be had.
    pub(super) async fn is_usable(&self, earlier: &Revision) -> bool {
        for pin in earlier.values.iter().filter(|pin| pin.content.is_none()) {
            if self.values(pin.kind, &pin.name, &pin.key).await.as_ref() != Ok(pin) {
                return false;
            }
        }
        true
    }

    async fn values(&self, kind: ConfigKind, name: &str, key: &str) -> Result<PinnedValues, Cause> {
        let object = self.hub.config_data(kind, self.service.metadata.sibling(name), &self.waker).await?;
        let content = object.as_ref().and_then(|object| object.data.get(key));
        Ok(pin_values(self.installation, (kind, name, key), content.map(Vec::as_slice)))
    }

    async fn version(&self, fleet: &Fleet<'_>, chart: &Chart) -> Result<PinnedVersion, (Readiness, Cause)> {
        let metadata = &self.service.metadata;
        let newest = match ChartSource::new(chart, &metadata.namespace, self.hub, &self.waker).await {
            Ok(source) => self.charts.newest(&source, &chart.version, metadata.reconcile_at(), &self.waker),
            Err(cause) => Some(Err(cause)),
        };
        pin_version(fleet, chart, newest)
    }
}
