//! What a write of a ManagedService would lead to: warnings for kubectl, and the plan for `outfitter plan`.

mod manifests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use outfitter_api::{
    CLUSTER_REF_FIELD, ClusterAddon, ClusterPlan, InventoryEntry, ManagedCluster, ManagedService, Plan, PlannedChange,
    SERVICE_LABEL, plan_summary,
};
use outfitter_apiserver::registry::{Advisor, ApiError, Filter};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    addons::foresee,
    cluster::read_capi,
    context::{Context, brief_list},
    service::{self, Fleet, guard},
};

/// Few enough that their charts render within a request's timeout.
const PAGE_SIZE: usize = 10;
const CLUSTERS_AT_ONCE: usize = 10;
const WARNING_PATIENCE: Duration = Duration::from_secs(20);
const ERRORS_SHOWN: usize = 10;

pub(crate) struct Previewer(pub(crate) Arc<Context>);

#[derive(Clone, Copy)]
enum Depth<'a> {
    /// Only whether the guard would hold it.
    Guard,
    Changes,
    /// For a page of the clusters after this one.
    Diffs(&'a str),
}

#[derive(Clone, Default)]
struct Subject<'a> {
    child: Option<&'a ClusterAddon>,
    is_selected: bool,
    removed: &'a [&'a InventoryEntry],
}

#[async_trait::async_trait]
impl Advisor for Previewer {
    async fn warnings(&self, object: &Value, dry_run: bool) -> Vec<String> {
        let preview = self.preview(object, if dry_run { Depth::Changes } else { Depth::Guard });
        let plan = match tokio::time::timeout(WARNING_PATIENCE, preview).await {
            Ok(Ok(preview)) => preview,
            Ok(Err(error)) => return vec![format!("cannot tell what this would change: {error}")],
            Err(_) => return vec![format!("cannot tell what this would change within {WARNING_PATIENCE:?}")],
        };
        let mut errors = BTreeMap::<_, Vec<_>>::new();
        for cluster in &plan.clusters {
            cluster.errors.iter().for_each(|error| errors.entry(error).or_default().push(&cluster.name));
        }
        let errors = errors
            .iter()
            .take(ERRORS_SHOWN)
            .map(|(error, clusters)| format!("it would fail on {}: {error}", brief_list(clusters)));
        dry_run.then(|| plan_summary(&plan.clusters)).into_iter().chain(plan.hold.clone()).chain(errors).collect()
    }

    async fn plan(&self, object: &Value, after: &str) -> Result<Value, ApiError> {
        serde_json::to_value(self.preview(object, Depth::Diffs(after)).await?).map_err(ApiError::internal)
    }
}

impl Previewer {
    async fn preview(&self, object: &Value, depth: Depth<'_>) -> Result<Plan, ApiError> {
        let (context, service) = (&*self.0, ManagedService::deserialize(object).map_err(ApiError::internal)?);
        let metadata = &service.metadata;
        let children = context
            .addons
            .list(&metadata.namespace, Filter::Label { key: SERVICE_LABEL, value: &metadata.name })
            .await?;
        if children.is_empty() && matches!(depth, Depth::Guard) {
            return Ok(Default::default());
        }
        let clusters = context.clusters.list(&metadata.namespace, Filter::All).await?;
        let fleet = Fleet::new(&service, &clusters, &children);
        let removals = if service::orders_removal(&service, None) {
            service::removals(context, &fleet, &service.spec.bundle).await?
        } else {
            Vec::new()
        };
        let hold = guard::assess(&fleet, &removals, Timestamp::now()).held.as_ref().map(guard::describe);

        let mut subjects = BTreeMap::<&str, (&ManagedCluster, Subject)>::new();
        for (cluster, child) in &fleet.targets {
            subjects
                .insert(&cluster.metadata.name, (cluster, Subject { child: *child, is_selected: true, removed: &[] }));
        }
        for (child, removed) in removals.iter().filter(|(_, removed)| !removed.is_empty()) {
            if let Some(cluster) = fleet.cluster(child) {
                let (_, subject) = subjects.entry(&cluster.metadata.name).or_insert((cluster, Subject::default()));
                (subject.child, subject.removed) = (Some(*child), removed.as_slice());
            }
        }
        let (after, size) = match depth {
            Depth::Guard => ("", 0),
            Depth::Changes => ("", usize::MAX),
            Depth::Diffs(after) => (after, PAGE_SIZE),
        };
        let mut rest = subjects.iter().filter(|(name, _)| **name > after).map(|(_, subject)| subject);
        let needs_capi = object["spec"].to_string().contains(".CAPI");
        let page: Vec<_> = rest
            .by_ref()
            .take(size)
            .map(|(cluster, subject)| self.cluster(&service, cluster, subject, depth, needs_capi))
            .collect();
        let has_more = rest.next().is_some();
        let clusters = stream::iter(page)
            .buffered(CLUSTERS_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        let next = clusters.last().filter(|_| has_more).map(|last| last.name.clone());
        Ok(Plan { clusters, next, hold })
    }

    async fn cluster(
        &self,
        service: &ManagedService,
        cluster: &ManagedCluster,
        subject: &Subject<'_>,
        depth: Depth<'_>,
        needs_capi: bool,
    ) -> Result<ClusterPlan, ApiError> {
        let (context, metadata) = (&*self.0, &cluster.metadata);
        let addons = context
            .addons
            .list(&metadata.namespace, Filter::Field { path: CLUSTER_REF_FIELD, value: &metadata.name })
            .await?;
        let others: Vec<_> =
            addons.iter().filter(|addon| addon.service_name() != Some(&service.metadata.name)).collect();
        let capi = match cluster.spec.cluster_api.as_ref().filter(|_| needs_capi) {
            Some(reference) => {
                read_capi(context.hub.connection(), &metadata.namespace, &reference.name, None).await.ok().flatten()
            }
            None => None,
        };
        let bundle = subject.is_selected.then_some(&service.spec.bundle);
        let (foreseen, errors) = Box::pin(foresee(
            context,
            (cluster, capi.as_ref().map(|view| &view.0)),
            subject.child,
            bundle,
            subject.removed,
            &others,
        ))
        .await;
        let mut plan = ClusterPlan { name: metadata.name.clone(), changes: Vec::new(), errors };
        for change in foreseen {
            let mut diff = String::new();
            if matches!(depth, Depth::Diffs(_)) {
                match Box::pin(manifests::diff(context, cluster, &service.metadata.name, &change)).await {
                    Ok(text) => diff = text,
                    Err(cause) => plan.errors.push(format!("{}: {}", change.component, cause.message)),
                }
            }
            plan.changes.push(PlannedChange {
                component: change.component,
                action: change.action,
                from: change.from,
                to: change.to,
                diff,
            });
        }
        Ok(plan)
    }
}
