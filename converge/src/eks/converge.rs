//! One pass over a cluster that is to exist: observe, decide, and start at most one update.

use std::{fmt::Display, time::Duration};

use outfitter_api::{
    Cause, EksAdoptPolicy, EksSettings, EksState, EksStatus, EksUpdate, EndpointAccess, Management, Metadata,
    OWNER_MARK, Ownership, Reason,
};
use outfitter_cloud::{
    Account, ErrorKind, Identity,
    eks::{ClusterChange, Eks, NodeGroupChange, ObservedCluster, ObservedPodIdentity, Progress, UpdateTarget},
};
use outfitter_plan::restore::Restorable;

use super::{
    decide::{Observed, Step, is_marked, tag_changes},
    nodes,
    pass::{ADOPTED_TAG, Incomplete, Pass, failed, waiting},
};

const ROLE_PROPAGATION: Duration = Duration::from_secs(120);

impl Pass<'_> {
    pub(super) async fn converge(&mut self) -> Result<(), Incomplete> {
        let (account, identity) = self.account().await?;
        let (eks, manages) = (account.eks(&self.spec.name), self.spec.management == Management::Manage);
        // Before the cluster is described, so that an update that has ended shows in the description.
        let update = self.follow_update(eks).await;
        let Some(live) = eks.cluster().await? else { return self.create(&account, &identity).await };
        if manages && !is_marked(&live.tags, &self.mark) {
            return self.adopt(eks, &live).await;
        }
        self.copy_to_status(&live, &identity);
        if manages {
            self.set_finalizer(true).await?;
        }
        match live.state {
            EksState::Active if !manages => return Ok(()),
            EksState::Active => {}
            EksState::Failed => {
                return Err(failed(
                    Reason::ClusterFailed,
                    format!("EKS reports the cluster as FAILED: {}", live.issues.join("; ")),
                ));
            }
            EksState::Deleting => return Err(waiting(Reason::Deleting, "someone else is deleting the EKS cluster")),
            _ => return Err(waiting(Reason::Creating, "EKS is creating the cluster")),
        }
        // None of these holds up the rest.
        let (tagged, network) = (self.retag(eks, &live).await, self.ensure_network(&account, true).await);
        let provider = self.ensure_oidc_provider(&account, &live).await;
        let beside = tagged.and(network).and(provider);
        update?;
        if live.is_updating {
            return Err(waiting(Reason::Updating, "EKS is updating the cluster"));
        }
        let node_groups = eks.node_groups().await?;
        self.ensure_node_role(&account, &identity, &node_groups).await?;
        let ours = Vec::from_iter(node_groups.iter().filter(|group| is_marked(&group.tags, &self.mark)));
        let successors = nodes::successors(&self.spec.settings.node_groups, &ours);
        let kubeconfig = self.kubeconfigs.latest(&self.cluster.metadata.namespaced_name()).text;
        let ready_nodes = nodes::ready_nodes(self.hub, kubeconfig, &successors).await;
        let pod_identities = self.pod_identities(eks).await?;
        let entries = if live.takes_access_entries == Some(true) { Some(eks.access_entries().await?) } else { None };
        let (upgrade, is_protected) = (self.cluster.status.upgrade.as_ref(), self.cluster.spec.deletion_protection);
        if is_protected && !live.deletion_protection && !self.status.deletion_protection {
            self.status.deletion_protection = true;
            self.record(None).await?;
        }
        self.status.deletion_protection &= is_protected || live.deletion_protection;
        let observed = Observed {
            settings: &self.spec.settings,
            deletion_protection: self.status.deletion_protection.then_some(is_protected),
            mark: &self.mark,
            identity: &identity,
            upgrade,
            cluster: &live,
            node_groups: &node_groups,
            entries: entries.as_deref(),
            pod_identities: &pod_identities,
            status: &self.status,
            successors: &successors,
            ready_nodes: &ready_nodes,
        };
        let (steps, node_version) = (observed.steps(), observed.node_version());
        self.status.node_version = node_version.map(|version| version.to_string()).unwrap_or_default();
        if let Some(step) = steps.iter().find(|step| !matches!(step, Step::Wait(_) | Step::Fail(_))) {
            self.unless_restored(step)?;
        }
        self.is_as_specified = beside.is_ok();
        let performed = self.perform(eks, steps).await;
        beside.and(performed)
    }

    /// They are not asked for until a spec has had some, so that the rights to them are not needed.
    async fn pod_identities(&mut self, eks: Eks<'_>) -> Result<Vec<ObservedPodIdentity>, Incomplete> {
        let is_wanted = !self.spec.settings.pod_identities.is_empty();
        if is_wanted && !std::mem::replace(&mut self.status.has_pod_identities, true) {
            self.record(None).await?;
        }
        let live = if self.status.has_pod_identities { eks.pod_identities().await? } else { Vec::new() };
        self.status.has_pod_identities = is_wanted || live.iter().any(|live| is_marked(&live.tags, &self.mark));
        Ok(live)
    }

    /// What EKS has got or lost since a backup is not undone unasked.
    pub(super) fn unless_restored(&self, step: impl Display) -> Result<(), Incomplete> {
        let Metadata { namespace, name, .. } = &self.cluster.metadata;
        let way_on = format!("apply the current spec, or run `outfitter approve -n {namespace} mcl/{name}`");
        match self.cluster.restored() {
            Some(_) => Err(failed(
                Reason::Restored,
                format!("it is from a backup, and the next step would be {step}; {way_on}"),
            )),
            None => Ok(()),
        }
    }

    fn copy_to_status(&mut self, live: &ObservedCluster, identity: &Identity) {
        let name = &self.cluster.metadata.name;
        let ownership = if live.tags.contains_key(ADOPTED_TAG) { Ownership::Adopted } else { Ownership::Created };
        self.status = EksStatus {
            state: live.state,
            arn: live.arn.clone(),
            account_id: identity.account_id.clone(),
            version: live.version.clone(),
            endpoint: live.endpoint.clone(),
            certificate_authority_data: live.certificate_authority_data.clone(),
            oidc_issuer: live.oidc_issuer.clone(),
            vpc_id: live.vpc_id.clone(),
            cluster_security_group_id: live.security_group_id.clone(),
            encryption_key_arn: live.encryption_key_arn.clone(),
            kubeconfig_secret: self.cluster.issued_kubeconfig_secret(),
            user_kubeconfig_secret: format!("{name}-user-kubeconfig"),
            ownership: is_marked(&live.tags, &self.mark).then_some(ownership),
            ..self.status.clone()
        };
    }

    async fn follow_update(&mut self, eks: Eks<'_>) -> Result<(), Incomplete> {
        let Some(update) = self.status.update.clone() else { return Ok(()) };
        let progress = eks
            .progress(update.node_group.as_deref().map_or(UpdateTarget::Cluster, UpdateTarget::NodeGroup), &update.id)
            .await?;
        self.status.update.take_if(|_| progress != Progress::Running);
        match progress {
            Progress::Running => Err(waiting(Reason::Updating, update.description)),
            Progress::Done => Ok(()),
            Progress::Failed(why) => {
                let cause = Cause::new(Reason::UpdateFailed, format!("{} failed: {why}", update.description));
                self.retry.failed_update = Some((update.description, cause.clone()));
                Err(Incomplete::Failed(cause))
            }
        }
    }

    /// There is no such cluster.
    async fn create(&mut self, account: &Account, identity: &Identity) -> Result<(), Incomplete> {
        let (name, settings, metadata) = (&self.spec.name, &self.spec.settings, &self.cluster.metadata);
        let absent = format!("there is no EKS cluster {name:?} in {}", self.spec.region);
        let existed = !self.status.endpoint.is_empty();
        if existed && self.status.state != EksState::Gone {
            self.status.state = EksState::Gone;
            return Err(failed(Reason::ClusterGone, absent));
        } else if self.spec.management == Management::Observe || !settings.has_subnets() {
            return Err(failed(if existed { Reason::ClusterGone } else { Reason::ClusterNotFound }, absent));
        }
        let addons = self.addons.of_cluster(&metadata.namespaced_name()).await?;
        if existed && addons.iter().any(|addon| !addon.status.inventory.is_empty()) {
            return Err(waiting(
                Reason::ClusterGone,
                format!("{absent}; it is made again once its add-ons have let go"),
            ));
        }
        self.unless_restored("creating the cluster")?;
        self.set_finalizer(true).await?;
        let known_account = self.status.account_id.clone();
        let earlier = std::mem::take(&mut self.status);
        self.status = EksStatus {
            account_id: identity.account_id.clone(),
            tag_keys: settings.tags.keys().cloned().collect(),
            role_created: settings.create_role || earlier.role_created,
            ..beside_the_cluster(earlier)
        };
        self.record(None).await?;
        Box::pin(self.ensure_network(account, false)).await?;
        let role =
            if settings.create_role { self.ensure_cluster_role(account).await? } else { settings.role_arn.clone() };
        let settings = &on_its_network(settings, &self.status);
        let tags = settings.tags.clone().into_iter().chain([(OWNER_MARK.into(), self.mark.clone())]).collect();
        match account.eks(name).create(settings, &role, &tags).await {
            // Nothing was made, so other credentials may still be given.
            Err(error)
                if !settings.create_role
                    && settings.network.is_none()
                    && [ErrorKind::Denied, ErrorKind::Refused].contains(&error.kind) =>
            {
                self.status.account_id = known_account;
                Err(error.into())
            }
            outcome => Err(outcome.map_or_else(
                |error| self.after_a_new_role(error),
                |()| waiting(Reason::Creating, "EKS is creating the cluster"),
            )),
        }
    }

    fn after_a_new_role(&self, error: outfitter_cloud::Error) -> Incomplete {
        if error.kind == ErrorKind::Refused && self.retry.role_created.is_some_and(|at| at.elapsed() < ROLE_PROPAGATION)
        {
            return waiting(Reason::Creating, format!("its new role may not have reached EKS yet: {error}"));
        }
        error.into()
    }

    async fn adopt(&mut self, eks: Eks<'_>, live: &ObservedCluster) -> Result<(), Incomplete> {
        // Two that adopt would otherwise take it from each other for ever.
        if self.status.ownership.is_some() && live.tags.contains_key(OWNER_MARK) {
            return Err(failed(Reason::NotOwned, format!("another ManagedCluster has taken over {}", live.arn)));
        } else if self.spec.settings.network.is_some() && self.status.stack.is_empty() {
            let advice = "it has a network already, so take it over with adopt: Always and without network";
            return Err(failed(
                Reason::NotOwned,
                format!("{} exists and is not this ManagedCluster's; {advice}", live.arn),
            ));
        } else if self.spec.settings.adopt == EksAdoptPolicy::Never {
            let advice = "set adopt: Always to take it over, or management: Observe to use it as it is";
            return Err(failed(
                Reason::NotOwned,
                format!("{} exists and is not this ManagedCluster's; {advice}", live.arn),
            ));
        }
        self.unless_restored("taking over the cluster")?;
        eks.retag(
            &live.arn,
            &[(OWNER_MARK.into(), self.mark.clone()), (ADOPTED_TAG.into(), "true".into())].into(),
            &[],
        )
        .await?;
        Err(waiting(Reason::Adopting, "taking over the cluster"))
    }

    async fn retag(&mut self, eks: Eks<'_>, live: &ObservedCluster) -> Result<(), Incomplete> {
        let wanted = &self.spec.settings.tags;
        let (set, remove) = tag_changes(wanted, &live.tags, &self.status.tag_keys);
        if !set.is_empty() || !remove.is_empty() {
            self.unless_restored("updating its tags")?;
        }
        if !set.is_empty() {
            self.status.tag_keys = wanted.keys().chain(&remove).cloned().collect();
            self.record(None).await?;
        }
        eks.retag(&live.arn, &set, &remove).await?;
        self.status.tag_keys = wanted.keys().cloned().collect();
        Ok(())
    }

    /// A step that is refused holds up no other, and the update that failed last goes last.
    async fn perform(&mut self, eks: Eks<'_>, mut steps: Vec<Step>) -> Result<(), Incomplete> {
        steps.sort_by_key(|step| {
            self.retry.failed_update.as_ref().is_some_and(|(update, _)| *update == step.to_string())
        });
        let (mut failure, mut wait) = (None, None);
        for step in steps {
            let description = step.to_string();
            let outcome = match &step {
                Step::Wait(cause) => Err(Incomplete::Waiting(cause.clone())),
                Step::Fail(cause) => Err(Incomplete::Failed(cause.clone())),
                Step::Claim(arn) => eks
                    .retag(arn, &[(OWNER_MARK.into(), self.mark.clone())].into(), &[])
                    .await
                    .map(|()| None)
                    .map_err(Into::into),
                Step::Cluster(change) => eks.update(change).await.map_err(Into::into),
                Step::Access(principal, change) => {
                    eks.change_access(principal, change).await.map(|()| None).map_err(Into::into)
                }
                Step::NodeGroup(name, change) => {
                    eks.change_node_group(name, change).await.map_err(|error| self.after_a_new_role(error))
                }
                Step::PodIdentity(identity, change) => {
                    eks.change_pod_identity(identity, change).await.map(|()| None).map_err(Into::into)
                }
            };
            match outcome {
                Ok(Some(id)) => {
                    self.status.update = Some(update_of(&step, id));
                    return Err(waiting(Reason::Updating, description));
                }
                Ok(None) => wait = wait.or(Some(waiting(Reason::Updating, description))),
                Err(incomplete @ Incomplete::Waiting(_)) => wait = wait.or(Some(incomplete)),
                Err(incomplete @ Incomplete::Failed(_)) => failure = failure.or(Some(incomplete)),
                Err(incomplete) => return Err(incomplete),
            }
        }
        failure.or(wait).map_or(Ok(()), Err)
    }
}

/// What outlasts an EKS cluster that someone has deleted.
fn beside_the_cluster(status: EksStatus) -> EksStatus {
    let EksStatus {
        stack,
        stack_attempt,
        cidr,
        failure_domains,
        subnet_ids,
        public_subnet_ids,
        security_group_ids,
        bastion,
        ..
    } = status;
    EksStatus {
        vpc_id: if cidr.is_empty() { String::new() } else { status.vpc_id },
        oidc_provider_arn: status.oidc_provider_arn,
        node_role_arn: status.node_role_arn,
        stack,
        stack_attempt,
        cidr,
        failure_domains,
        subnet_ids,
        public_subnet_ids,
        security_group_ids,
        bastion,
        ..EksStatus::default()
    }
}

/// With the subnets and the security group of its stack, if it has one.
fn on_its_network(settings: &EksSettings, status: &EksStatus) -> EksSettings {
    let mut settings = settings.clone();
    if settings.network.is_some() {
        settings.subnet_ids.clone_from(&status.subnet_ids);
        settings.security_group_ids.extend(status.security_group_ids.get("additional").cloned());
        settings.endpoint_access.get_or_insert(EndpointAccess {
            public: true,
            private: true,
            public_cidrs: Vec::new(),
        });
    }
    settings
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
