//! One pass over a cluster that is to exist: observe, decide, and start at most one update.

use std::time::Duration;

use outfitter_api::{CLUSTER_REF_FIELD, Cause, EksAdoptPolicy, EksState, EksStatus, EksUpdate, Management, Ownership};
use outfitter_apiserver::registry::Filter;
use outfitter_cloud::{
    Account, ErrorKind, Identity,
    eks::{ClusterChange, Eks, NodeGroupChange, ObservedCluster, Progress, UpdateTarget},
};
use outfitter_plan::cloud::eks_role_name;
use tokio::time::Instant;

use super::{
    ADOPTED_TAG, Halt, Pass,
    decide::{Sight, Step, is_marked, tag_changes},
    failed, waiting,
};
use crate::objects::OWNER_MARK;

const ROLE_PROPAGATION: Duration = Duration::from_secs(120);

impl Pass<'_> {
    pub(super) async fn converge(&mut self) -> Result<(), Halt> {
        let (account, identity) = self.account().await?;
        let (eks, manages) = (account.eks(&self.spec.name), self.spec.management == Management::Manage);
        // Before the cluster is described, so that an update that has ended shows in the description.
        let update = self.follow_update(eks).await;
        let Some(seen) = eks.cluster().await? else { return self.originate(&account, &identity).await };
        if manages && !is_marked(&seen.tags, &self.mark) {
            return self.adopt(eks, &seen).await;
        }
        self.note(&seen, &identity);
        if manages {
            self.set_finalizer(true).await?;
        }
        match seen.state {
            EksState::Active if !manages => return Ok(()),
            EksState::Active => {}
            EksState::Failed => {
                return Err(failed(
                    "ClusterFailed",
                    format!("EKS reports the cluster as FAILED: {}", seen.issues.join("; ")),
                ));
            }
            EksState::Deleting => return Err(waiting("Deleting", "someone else is deleting the EKS cluster")),
            _ => return Err(waiting("Creating", "EKS is creating the cluster")),
        }
        // A tag that EKS refuses must not hold up the rest.
        let tagged = self.retag(eks, &seen).await;
        update?;
        if seen.is_updating {
            return Err(waiting("Updating", "EKS is updating the cluster"));
        }
        let node_groups = eks.node_groups().await?;
        let entries = if seen.takes_access_entries == Some(true) { Some(eks.access_entries().await?) } else { None };
        let upgrade = self.cluster.status.upgrade.as_ref();
        let sight = Sight {
            settings: &self.spec.settings,
            mark: &self.mark,
            identity: &identity,
            upgrade,
            cluster: &seen,
            node_groups: &node_groups,
            entries: entries.as_deref(),
        };
        let steps = sight.steps();
        self.status.node_version = sight.node_version().map(|version| version.to_string()).unwrap_or_default();
        let taken = self.take(eks, steps).await;
        tagged.and(taken)
    }

    fn note(&mut self, seen: &ObservedCluster, identity: &Identity) {
        let name = &self.cluster.metadata.name;
        let ownership = if seen.tags.contains_key(ADOPTED_TAG) { Ownership::Adopted } else { Ownership::Created };
        self.status = EksStatus {
            state: seen.state,
            arn: seen.arn.clone(),
            account_id: identity.account_id.clone(),
            version: seen.version.clone(),
            endpoint: seen.endpoint.clone(),
            certificate_authority_data: seen.certificate_authority_data.clone(),
            oidc_issuer: seen.oidc_issuer.clone(),
            vpc_id: seen.vpc_id.clone(),
            cluster_security_group_id: seen.security_group_id.clone(),
            encryption_key_arn: seen.encryption_key_arn.clone(),
            kubeconfig_secret: format!("{name}-kubeconfig"),
            user_kubeconfig_secret: format!("{name}-user-kubeconfig"),
            ownership: is_marked(&seen.tags, &self.mark).then_some(ownership),
            ..self.status.clone()
        };
    }

    async fn follow_update(&mut self, eks: Eks<'_>) -> Result<(), Halt> {
        let Some(update) = self.status.update.clone() else { return Ok(()) };
        let progress = eks
            .progress(update.node_group.as_deref().map_or(UpdateTarget::Cluster, UpdateTarget::NodeGroup), &update.id)
            .await?;
        self.status.update.take_if(|_| progress != Progress::Running);
        match progress {
            Progress::Running => Err(waiting("Updating", update.description)),
            Progress::Done => Ok(()),
            Progress::Failed(why) => {
                let cause = Cause::new("UpdateFailed", format!("{} failed: {why}", update.description));
                self.pace.failed_update = Some((update.description, cause.clone()));
                Err(Halt::Failed(cause))
            }
        }
    }

    /// There is no such cluster.
    async fn originate(&mut self, account: &Account, identity: &Identity) -> Result<(), Halt> {
        let (name, settings, metadata) = (&self.spec.name, &self.spec.settings, &self.cluster.metadata);
        let absent = format!("there is no EKS cluster {name:?} in {}", self.spec.region);
        let existed = !self.status.endpoint.is_empty();
        if existed && self.status.state != EksState::Gone {
            self.status.state = EksState::Gone;
            return Err(failed("ClusterGone", absent));
        } else if self.spec.management == Management::Observe || settings.subnet_ids.is_empty() {
            return Err(failed(if existed { "ClusterGone" } else { "ClusterNotFound" }, absent));
        }
        let addons = self
            .context
            .addons
            .list(&metadata.namespace, Filter::Field { path: CLUSTER_REF_FIELD, value: &metadata.name })
            .await?;
        if existed && addons.iter().any(|addon| !addon.status.inventory.is_empty()) {
            return Err(waiting("ClusterGone", format!("{absent}; it is made again once its add-ons have let go")));
        }
        self.set_finalizer(true).await?;
        let known_account = self.status.account_id.clone();
        self.status = EksStatus {
            account_id: identity.account_id.clone(),
            tag_keys: settings.tags.keys().cloned().collect(),
            role_created: settings.create_role || self.status.role_created,
            ..EksStatus::default()
        };
        self.record(None).await?;
        let role = if settings.create_role { self.provide_role(account).await? } else { settings.role_arn.clone() };
        let tags = settings.tags.clone().into_iter().chain([(OWNER_MARK.into(), self.mark.clone())]).collect();
        match account.eks(name).create(settings, &role, &tags).await {
            Err(error)
                if error.kind == ErrorKind::Refused
                    && self.pace.role_created.is_some_and(|at| at.elapsed() < ROLE_PROPAGATION) =>
            {
                Err(waiting("Creating", format!("its new role may not have reached EKS yet: {error}")))
            }
            // Nothing was made, so other credentials may still be given.
            Err(error) if !settings.create_role && [ErrorKind::Denied, ErrorKind::Refused].contains(&error.kind) => {
                self.status.account_id = known_account;
                Err(error.into())
            }
            outcome => Err(outcome.map_or_else(Into::into, |()| waiting("Creating", "EKS is creating the cluster"))),
        }
    }

    async fn provide_role(&mut self, account: &Account) -> Result<String, Halt> {
        let name = eks_role_name(&self.spec.region, &self.spec.name);
        let role = match account.role(&name).await? {
            Some(role) if is_marked(&role.tags, &self.mark) => role,
            Some(role) => {
                return Err(failed(
                    "NotOwned",
                    format!("the role {} exists and is not this ManagedCluster's; give it as roleARN", role.arn),
                ));
            }
            None => {
                self.pace.role_created = Some(Instant::now());
                account.create_cluster_role(&name, (OWNER_MARK, &self.mark)).await?
            }
        };
        account.attach_cluster_policy(&name).await?;
        Ok(role.arn)
    }

    async fn adopt(&mut self, eks: Eks<'_>, seen: &ObservedCluster) -> Result<(), Halt> {
        // Two that adopt would otherwise take it from each other for ever.
        if self.status.ownership.is_some() && seen.tags.contains_key(OWNER_MARK) {
            return Err(failed("NotOwned", format!("another ManagedCluster has taken over {}", seen.arn)));
        } else if self.spec.settings.adopt == EksAdoptPolicy::Never {
            let advice = "set adopt: Always to take it over, or management: Observe to use it as it is";
            return Err(failed("NotOwned", format!("{} exists and is not this ManagedCluster's; {advice}", seen.arn)));
        }
        eks.retag(
            &seen.arn,
            &[(OWNER_MARK.into(), self.mark.clone()), (ADOPTED_TAG.into(), "true".into())].into(),
            &[],
        )
        .await?;
        Err(waiting("Adopting", "taking over the cluster"))
    }

    async fn retag(&mut self, eks: Eks<'_>, seen: &ObservedCluster) -> Result<(), Halt> {
        let wanted = &self.spec.settings.tags;
        let (set, remove) = tag_changes(wanted, &seen.tags, &self.status.tag_keys);
        if !set.is_empty() {
            self.status.tag_keys = wanted.keys().chain(&remove).cloned().collect();
            self.record(None).await?;
        }
        eks.retag(&seen.arn, &set, &remove).await?;
        self.status.tag_keys = wanted.keys().cloned().collect();
        Ok(())
    }

    /// A step that is refused holds up no other, and the update that failed last goes last.
    async fn take(&mut self, eks: Eks<'_>, mut steps: Vec<Step>) -> Result<(), Halt> {
        steps.sort_by_key(|step| {
            self.pace.failed_update.as_ref().is_some_and(|(update, _)| *update == step.to_string())
        });
        let (mut failure, mut wait) = (None, None);
        for step in steps {
            let description = step.to_string();
            let outcome = match &step {
                Step::Wait(cause) => Err(Halt::Waiting(cause.clone())),
                Step::Fail(cause) => Err(Halt::Failed(cause.clone())),
                Step::Claim(arn) => eks
                    .retag(arn, &[(OWNER_MARK.into(), self.mark.clone())].into(), &[])
                    .await
                    .map(|()| None)
                    .map_err(Into::into),
                Step::Cluster(change) => eks.update(change).await.map_err(Into::into),
                Step::Access(principal, change) => {
                    eks.change_access(principal, change).await.map(|()| None).map_err(Into::into)
                }
                Step::NodeGroup(name, change) => eks.change_node_group(name, change).await.map_err(Into::into),
            };
            match outcome {
                Ok(Some(id)) => {
                    self.status.update = Some(update_of(&step, id));
                    return Err(waiting("Updating", description));
                }
                Ok(None) => wait = wait.or(Some(waiting("Updating", description))),
                Err(halt @ Halt::Waiting(_)) => wait = wait.or(Some(halt)),
                Err(halt @ Halt::Failed(_)) => failure = failure.or(Some(halt)),
                Err(halt) => return Err(halt),
            }
        }
        failure.or(wait).map_or(Ok(()), Err)
    }
}

fn update_of(step: &Step, id: String) -> EksUpdate {
    let node_group = if let Step::NodeGroup(name, _) = step { Some(name.clone()) } else { None };
    let version = match step {
        Step::Cluster(ClusterChange::Version(version)) | Step::NodeGroup(_, NodeGroupChange::Upgrade(version)) => {
            version.to_string()
        }
        _ => String::new(),
    };
    EksUpdate { id, description: step.to_string(), node_group, version }
}
