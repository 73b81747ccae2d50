//! The reconciler of a cluster in EKS. It writes `status.eks` and the condition EKSReady, and the cluster's own reconciler
//! takes it from there. Tokens have a queue key of their own, so nothing here can delay one.

pub(crate) mod addon;
mod converge;
mod decide;
pub(crate) mod kubeconfigs;
mod teardown;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, EKS_READY, Eks, EksStatus, ManagedCluster, ManagedClusterSpec, Spec, Standing, Truth};
use outfitter_apiserver::registry::ApiError;
use outfitter_cloud::{Account, ErrorKind, Identity};
use tokio::time::Instant;

use crate::{
    backoff::{Backoff, spread},
    context::Context,
    queue::{Key, Name, Reconciled},
};

/// It outlasts the cluster's other finalizer, so add-ons go first.
const FINALIZER: &str = "outfitter.dev/eks";
const ADOPTED_TAG: &str = "outfitter.dev/adopted";
const RETRY_CAP: Duration = Duration::from_secs(300);

/// How soon to look again.
#[derive(Default)]
pub(crate) struct Pace {
    /// The generation and `reconcile-at`. A change of either starts afresh.
    inputs: (i64, String),
    backoff: Backoff,
    waiting: Option<(Cause, Instant)>,
    role_created: Option<Instant>,
    /// The update that failed last, and why. It stays on show while that update is tried again.
    failed_update: Option<(String, Cause)>,
}

/// A quarter of the time waited so far: short waits end promptly, and long ones cost few calls.
fn poll_pause(since: Instant) -> Duration {
    (since.elapsed() / 4).clamp(Duration::from_millis(300), Duration::from_secs(15))
}

/// Why a pass ends short of the goal.
enum Halt {
    /// EKS is at work.
    Waiting(Cause),
    Throttled(Cause),
    Failed(Cause),
    Registry(ApiError),
}

impl From<outfitter_cloud::Error> for Halt {
    fn from(error: outfitter_cloud::Error) -> Self {
        match error.kind {
            ErrorKind::Busy => Self::Waiting(error.into()),
            ErrorKind::Throttled => Self::Throttled(error.into()),
            _ => Self::Failed(error.into()),
        }
    }
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self::Registry(error)
    }
}

fn waiting(reason: &str, message: impl std::fmt::Display) -> Halt {
    Halt::Waiting(Cause::new(reason, message))
}

fn failed(reason: &str, message: impl std::fmt::Display) -> Halt {
    Halt::Failed(Cause::new(reason, message))
}

struct Pass<'a> {
    context: &'a Context,
    /// As it was when the pass began.
    cluster: &'a ManagedCluster,
    spec: &'a Eks,
    mark: String,
    status: EksStatus,
    pace: Pace,
}

pub(crate) async fn reconcile(context: &Context, name: &Name) -> Reconciled {
    let pace = context.eks_paces.lock().remove(name);
    let Some(cluster) = context.clusters.get(&name.namespace, &name.name).await? else { return Ok(None) };
    let deleting = cluster.metadata.is_deleting();
    let is_held =
        [FINALIZER, outfitter_api::FINALIZER].iter().any(|finalizer| cluster.metadata.has_finalizer(finalizer));
    let has_work = if deleting { is_held } else { !cluster.is_suspended() };
    let Some(spec) = cluster.spec.eks.as_ref().filter(|_| has_work) else { return Ok(None) };
    let inputs = (cluster.metadata.generation, cluster.metadata.reconcile_at().to_owned());
    let mut pass = Pass {
        context,
        cluster: &cluster,
        spec,
        mark: context.installation.mark(ManagedClusterSpec::KIND, &name.namespace, &name.name),
        status: cluster.status.eks.clone().unwrap_or_default(),
        pace: pace.filter(|pace| pace.inputs == inputs).unwrap_or(Pace { inputs, ..Pace::default() }),
    };
    let outcome = if deleting { Box::pin(pass.tear_down()).await } else { Box::pin(pass.converge()).await };
    let pace = &mut pass.pace;
    let (truth, cause, pause) = match outcome {
        Ok(()) if deleting => return pass.set_finalizer(false).await.map(|()| None),
        Ok(()) => {
            *pace = Pace::default();
            (Truth::True, Cause::new("Converged", "EKS has the cluster as specified"), spread(context.resync_interval))
        }
        Err(Halt::Waiting(cause)) => {
            let since =
                pace.waiting.take().filter(|(last, _)| *last == cause).map_or_else(Instant::now, |(_, since)| since);
            pace.waiting = Some((cause.clone(), since));
            match pace.failed_update.as_ref().filter(|(update, _)| *update == cause.message) {
                Some((_, failure)) => (Truth::False, failure.clone(), poll_pause(since)),
                None => (Truth::Unknown, cause, poll_pause(since)),
            }
        }
        Err(Halt::Throttled(cause)) => (Truth::Unknown, cause, pace.backoff.next(RETRY_CAP)),
        Err(Halt::Failed(cause)) => (Truth::False, cause, pace.backoff.next(RETRY_CAP)),
        Err(Halt::Registry(error)) => return Err(error),
    };
    pass.record(Some((truth, cause))).await?;
    context.eks_paces.lock().insert(name.clone(), pass.pace);
    Ok(Some(pause))
}

impl Pass<'_> {
    async fn account(&self) -> Result<(std::sync::Arc<Account>, Identity), Halt> {
        let (context, reader) = (self.context, Key::Eks(Name::of(&self.cluster.metadata)));
        let account = context
            .drivers
            .clouds
            .account_of(&context.hub, self.cluster, self.spec, &reader)
            .await
            .map_err(Halt::Failed)?;
        let identity = account.identity().await?.clone();
        Ok((account, identity))
    }

    /// The object as it is now, unless it has gone or been replaced.
    async fn current(&self) -> Result<Option<ManagedCluster>, ApiError> {
        let metadata = &self.cluster.metadata;
        Ok(self
            .context
            .clusters
            .get(&metadata.namespace, &metadata.name)
            .await?
            .filter(|current| current.metadata.uid == metadata.uid))
    }

    /// Stores the status. It outlasts a race with the cluster's own reconciler, because it may hold an update's id.
    async fn record(&self, verdict: Option<(Truth, Cause)>) -> Result<(), ApiError> {
        while let Some(mut current) = self.current().await? {
            let (mut status, generation) = (current.status.clone(), self.cluster.metadata.generation);
            let cleared_for_deletion = status.eks.is_some_and(|eks| eks.cleared_for_deletion);
            status.eks = Some(EksStatus { cleared_for_deletion, ..self.status.clone() });
            if let Some((truth, cause)) = &verdict {
                status.conditions.set(EKS_READY, *truth, cause, generation, Timestamp::now());
            }
            let written = match &verdict {
                // The cluster's own reconciler has finished.
                Some((truth, cause))
                    if current.metadata.is_deleting() && !current.metadata.has_finalizer(outfitter_api::FINALIZER) =>
                {
                    status.observed_generation = current.metadata.generation;
                    let verdict =
                        (if *truth == Truth::False { Standing::Stalled } else { Standing::Reconciling }, cause.clone());
                    self.context
                        .write_status(
                            &self.context.clusters,
                            &mut current,
                            status,
                            |status| &mut status.conditions,
                            verdict,
                        )
                        .await
                        .map(drop)
                }
                _ if status == current.status => Ok(()),
                _ => {
                    let own = &current.metadata;
                    self.context
                        .clusters
                        .update_status(&own.namespace, &own.name, &own.resource_version, &status)
                        .await
                        .map(drop)
                }
            };
            if !written.as_ref().is_err_and(ApiError::is_stale) {
                return written;
            }
        }
        Ok(())
    }

    /// Adding it fails for an object that has been deleted meanwhile, and so nothing is created for one.
    async fn set_finalizer(&self, held: bool) -> Result<(), ApiError> {
        let mut current = self.current().await?.unwrap_or_else(|| self.cluster.clone());
        if current.metadata.has_finalizer(FINALIZER) != held {
            current.metadata.finalizers.retain(|finalizer| finalizer != FINALIZER);
            current.metadata.finalizers.extend(held.then(|| FINALIZER.into()));
            self.context.clusters.update_finalizers(&current).await?;
        }
        Ok(())
    }
}
