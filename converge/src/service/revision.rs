//! Reads what a service's revision pins: what its ranges and branches mean, and what Secrets and ConfigMaps hold.

use outfitter_api::{
    Cause, Chart, ConfigKind, KnownChart, ManagedService, Metadata, PinnedSource, PinnedValues, PinnedVersion,
    Readiness, Reason, Revision, RevisionContent, ServiceRevisionSpec, Source,
};
use outfitter_plan::{
    Installation,
    fleet::Fleet,
    revision::{Input, charts_of, inputs, is_unused, pin_source, pin_values, pin_version, resolving, with_pins},
};
use outfitter_remote::{Hub, Waker};
use outfitter_sources::{Answer, Asker, ChartSource, Location, Sources};

/// A service's current revision, or why that is not known.
pub(super) type Current = Result<RevisionContent, (Readiness, Cause)>;

pub(super) struct Revisions<'a> {
    pub(super) service: &'a ManagedService,
    pub(super) hub: &'a Hub,
    pub(super) sources: &'a Sources,
    pub(super) installation: &'a Installation,
    pub(super) waker: Waker,
    /// That of its spec when it was last known.
    pub(super) last: Option<Revision>,
}

impl Revisions<'_> {
    fn asker(&self) -> Asker<'_> {
        Asker { reconcile_at: self.service.metadata.reconcile_at(), waker: &self.waker }
    }

    /// With the reason why a source cannot be asked for anything newer, if one cannot.
    pub(super) async fn current(&self, fleet: &Fleet<'_>) -> (Current, Option<Cause>) {
        let (mut pins, mut outage, mut failure) = (Revision::default(), None, None);
        // Each is asked for even after a failure, so that the lookups run at once.
        for input in inputs(fleet) {
            let outcome = match &input {
                Input::Range(chart) => match self.version(fleet, chart).await {
                    // Without a rollout each ClusterAddon reports it, and goes on with its other components.
                    Err((Readiness::Stalled, _)) if self.service.spec.rollout.is_none() || is_unused(fleet, &input) => {
                        Ok(())
                    }
                    pin => pin.map(|pin| pins.versions.push(pin)),
                },
                Input::Values(source) => {
                    let pin = self.values().pin(source.kind, &source.name, &source.key).await;
                    pin.map(|pin| pins.values.push(pin)).map_err(|cause| (Readiness::Stalled, cause))
                }
                Input::Source(source) => {
                    let Answer { value, failure } = self.head(fleet, source).await;
                    match (value, failure) {
                        (None, None) => Err((Readiness::Reconciling, resolving())),
                        (None, Some(cause)) if !is_unused(fleet, &input) => Err((Readiness::Stalled, cause)),
                        (pin, failure) => {
                            outage = outage.or(failure.filter(|_| !is_unused(fleet, &input)));
                            pins.sources.extend(pin);
                            Ok(())
                        }
                    }
                }
            };
            failure = failure.or(outcome.err());
        }
        (failure.map_or_else(|| Ok(with_pins(self.installation, self.service, pins)), Err), outage)
    }

    /// The record of the charts that its clusters may get.
    pub(super) async fn known_charts(&self, current: &Current, last_good: Option<RevisionContent>) -> Vec<KnownChart> {
        let (service, stored) = (self.service, &self.service.status.charts);
        let Ok(current) = current else { return stored.clone() };
        let in_use = last_good.iter().chain([current]).flat_map(charts_of).collect();
        self.sources.charts.review(in_use, stored, (&service.metadata.namespace, self.hub), self.asker()).await
    }

    pub(super) fn values(&self) -> Values<'_> {
        Values { service: &self.service.metadata, hub: self.hub, installation: self.installation, waker: &self.waker }
    }

    async fn version(&self, fleet: &Fleet<'_>, chart: &Chart) -> Result<PinnedVersion, (Readiness, Cause)> {
        let newest = match ChartSource::new(chart, &self.service.metadata.namespace, self.hub, &self.waker).await {
            Ok(source) => self.sources.charts.newest(&source, &chart.version, self.asker()),
            Err(cause) => Some(Err(cause)),
        };
        pin_version(fleet, self.last.as_ref(), chart, newest)
    }

    async fn head(&self, fleet: &Fleet<'_>, source: &Source) -> Answer<PinnedSource> {
        let Answer { value, failure } =
            match Location::new(source, &self.service.metadata.namespace, self.hub, &self.waker).await {
                Ok(location) => self.sources.files.head(&location, source.interval(), self.asker()),
                Err(cause) => Answer { value: None, failure: Some(cause) },
            };
        Answer {
            value: source.origin().and_then(|origin| pin_source(fleet, self.last.as_ref(), &origin, value.as_deref())),
            failure,
        }
    }
}

/// What the Secrets and ConfigMaps beside a service hold now.
pub(crate) struct Values<'a> {
    pub(crate) service: &'a Metadata,
    pub(crate) hub: &'a Hub,
    pub(crate) installation: &'a Installation,
    pub(crate) waker: &'a Waker,
}

impl Values<'_> {
    async fn pin(&self, kind: ConfigKind, name: &str, key: &str) -> Result<PinnedValues, Cause> {
        let object = self.hub.config_data(kind, self.service.sibling(name), self.waker).await?;
        let content = object.and_then(|object| object.content(key).ok());
        Ok(pin_values(self.installation, (kind, name, key), content.as_deref()))
    }

    /// The first that an earlier revision has pinned, and that can no longer be had.
    pub(super) async fn lost<'r>(&self, earlier: &'r Revision) -> Result<Option<&'r PinnedValues>, Cause> {
        for pin in earlier.values.iter().filter(|pin| pin.content.is_none()) {
            if self.pin(pin.kind, &pin.name, &pin.key).await? != *pin {
                return Ok(Some(pin));
            }
        }
        Ok(None)
    }

    /// The content of a revision that is pinned, if it can be rolled out.
    pub(crate) async fn restore(&self, record: &ServiceRevisionSpec) -> Result<RevisionContent, Cause> {
        let Some(PinnedValues { kind, name, .. }) = self.lost(&record.revision).await? else {
            return Ok(record.whole());
        };
        let message = format!(
            "revision {} needs the {kind:?} {name:?} as it was then, of which only a digest is kept; put that content back, or \
             take another revision",
            record.number
        );
        Err(Cause::new(Reason::RevisionUnusable, message))
    }
}
