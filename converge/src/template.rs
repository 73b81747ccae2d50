//! The ServiceTemplate controller: it checks that the chart resolves, and keeps a template for as long as it is used.

use std::{sync::Arc, time::Duration};

use outfitter_api::{
    Bundle, Cause, ClusterAddonSpec, ManagedServiceSpec, NamespacedName, Readiness, Reason, ServiceRevisionSpec,
    ServiceTemplate, ServiceTemplateSpec, ServiceTemplateStatus, brief_list,
};
use outfitter_apiserver::registry::{ApiError, Filter};
use outfitter_plan::{
    history::History,
    revision::{known_chart, version_of},
};
use outfitter_remote::Hub;
use outfitter_sources::{Asker, ChartSource, Charts, Expected};

use crate::{
    clock,
    queue::{Key, Queue, Reconciled},
    store::Store,
};

const RETRY_CAP: Duration = Duration::from_secs(300);

pub(crate) struct TemplateController {
    pub(crate) templates: Store<ServiceTemplateSpec>,
    pub(crate) services: Store<ManagedServiceSpec>,
    pub(crate) addons: Store<ClusterAddonSpec>,
    pub(crate) revisions: Store<ServiceRevisionSpec>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) charts: Arc<Charts>,
    pub(crate) queue: Queue,
}

impl TemplateController {
    pub(crate) async fn reconcile(&self, name: &NamespacedName) -> Reconciled {
        let Some(mut template) = self.templates.get(&name.namespace, &name.name).await? else { return Ok(None) };
        self.templates.add_finalizer(&mut template).await?;
        let mut status =
            ServiceTemplateStatus { observed_generation: template.metadata.generation, ..template.status.clone() };
        let readiness = if template.metadata.is_deleting() {
            let users = self.users(name).await?;
            if users.is_empty() {
                return self.templates.remove_finalizer(template).await.map(|()| None);
            }
            (Readiness::Reconciling, Cause::new(Reason::InUse, format!("its deletion waits for {}", brief_list(users))))
        } else {
            match Box::pin(self.digest(&template)).await {
                Ok(digest) => {
                    status.digest = digest;
                    self.review(&template, &mut status).await;
                    (Readiness::Ready, Cause::new(Reason::ChartResolved, "the chart was downloaded and checked"))
                }
                Err(cause) => (Readiness::Stalled, cause),
            }
        };
        let has_failed = readiness.0 == Readiness::Stalled;
        self.templates.write_status(&mut template, status, readiness).await?;
        Ok(has_failed.then(|| time_failing(&template).clamp(Duration::from_secs(1), RETRY_CAP)))
    }

    async fn digest(&self, ServiceTemplate { metadata, spec, status }: &ServiceTemplate) -> Result<String, Cause> {
        // The chart cannot change, so one success is enough, and a later outage of the repository does not matter.
        if !status.digest.is_empty() {
            return Ok(status.digest.clone());
        }
        let (waker, version) = (self.queue.waker(Key::Template(metadata.namespaced_name())), version_of(&spec.chart)?);
        let source = ChartSource::new(&spec.chart, &metadata.namespace, &self.hub, &waker).await?;
        Ok(self
            .charts
            .fetch(&source, &version, &Expected::of(&spec.chart, &version, &metadata.namespace, &[]))
            .await?
            .digest())
    }

    /// Has the status say whether the chart has been published again.
    async fn review(
        &self,
        ServiceTemplate { metadata, spec, .. }: &ServiceTemplate,
        status: &mut ServiceTemplateStatus,
    ) {
        let waker = &self.queue.waker(Key::Template(metadata.namespaced_name()));
        let (in_use, known) = (
            Vec::from_iter(version_of(&spec.chart).map(|version| (spec.chart.clone(), version))),
            known_chart(spec, status),
        );
        let asker = Asker { reconcile_at: metadata.reconcile_at(), waker };
        let reviewed = self.charts.review(in_use, known.as_slice(), (&metadata.namespace, &self.hub), asker).await;
        status.republished = reviewed.iter().map(|known| known.republished.as_str()).collect();
        status.newest = reviewed.iter().map(|known| known.newest.as_str()).collect();
        status.conditions.report_charts(&reviewed, metadata.generation, clock::now());
    }

    async fn users(&self, NamespacedName { namespace, name }: &NamespacedName) -> Result<Vec<String>, ApiError> {
        let uses = |bundle: &Bundle| bundle.service_templates().any(|used| used == name);
        let mut services = Vec::new();
        for service in self.services.list(namespace, Filter::All).await? {
            let history = History::new(&service, self.revisions.of_service(&service.metadata).await?);
            let is_pinned = history.pinned().is_some_and(|pin| pin.is_ok_and(|record| uses(&record.spec.content)));
            if uses(&service.spec.bundle) || is_pinned || history.last_good().is_some_and(|good| uses(&good.bundle)) {
                services.push(format!("ManagedService {}", service.metadata.name));
            }
        }
        let addons =
            self.addons.list(namespace, Filter::All).await?.into_iter().filter(|addon| uses(&addon.spec.bundle));
        Ok(services.into_iter().chain(addons.map(|addon| format!("ClusterAddon {}", addon.metadata.name))).collect())
    }
}

/// Waiting this long again doubles the pause each time, and needs no counter.
fn time_failing(template: &ServiceTemplate) -> Duration {
    let since = template.status.conditions.get("Stalled").and_then(|stalled| stalled.last_transition_time.parse().ok());
    since
        .and_then(|since| k8s_openapi::jiff::Timestamp::now().duration_since(since).try_into().ok())
        .unwrap_or_default()
}
