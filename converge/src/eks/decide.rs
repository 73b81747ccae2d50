//! From a cluster of ours, as EKS describes it, to the steps that are due. It is pure.

use std::fmt;

use outfitter_api::{
    AccessEntry, AccessEntryType, CUSTOM_AMI, Cause, EksAdoptPolicy, EksSettings, EksStatus, Hook, Minor, NatGateways,
    NodeGroup, OWNER_MARK, PodIdentity, Reason, Upgrade, brief_list,
};
use outfitter_cloud::{
    Identity, Tags,
    eks::{
        AccessChange, ClusterChange, NodeGroupChange, NodeGroupState, ObservedAccessEntry, ObservedCluster,
        ObservedNodeGroup, ObservedPodIdentity, PodIdentityChange,
    },
};

use super::nodes::Sizes;

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Cluster(ClusterChange),
    NodeGroup(String, NodeGroupChange),
    Access(String, AccessChange),
    PodIdentity(PodIdentity, PodIdentityChange),
    /// Put our mark on this ARN.
    Claim(String),
    Wait(Cause),
    Fail(Cause),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster(ClusterChange::Version(version)) => write!(f, "upgrading the control plane to {version}"),
            Self::Cluster(ClusterChange::Logging(_)) => write!(f, "updating logging"),
            Self::Cluster(ClusterChange::EndpointAccess(_)) => write!(f, "updating endpoint access"),
            Self::Cluster(ClusterChange::Encryption(_)) => write!(f, "turning on encryption"),
            Self::Cluster(ClusterChange::DeletionProtection(is_on)) => {
                write!(f, "turning {} deletion protection", if *is_on { "on" } else { "off" })
            }
            Self::Cluster(ClusterChange::EnableAccessEntries) => write!(f, "turning on access entries"),
            Self::NodeGroup(name, NodeGroupChange::Upgrade(version)) => {
                write!(f, "upgrading the node group {name} to {version}")
            }
            Self::NodeGroup(name, NodeGroupChange::Create { .. }) => write!(f, "creating the node group {name}"),
            Self::NodeGroup(name, NodeGroupChange::Configure { .. } | NodeGroupChange::LaunchTemplate(..)) => {
                write!(f, "updating the node group {name}")
            }
            Self::NodeGroup(name, NodeGroupChange::Delete) => write!(f, "deleting the node group {name}"),
            Self::Access(principal, _) => write!(f, "updating the access entry of {principal}"),
            Self::PodIdentity(PodIdentity { namespace, service_account, .. }, _) => {
                write!(f, "updating the Pod Identity of {namespace}/{service_account}")
            }
            Self::Claim(arn) => write!(f, "taking over {arn}"),
            Self::Wait(cause) | Self::Fail(cause) => write!(f, "{}", cause.message),
        }
    }
}

pub(super) fn is_marked(tags: &Tags, mark: &str) -> bool {
    tags.get(OWNER_MARK).is_some_and(|found| found == mark)
}

/// The tags to set, and the keys to remove. `ours` has the keys that we may have set.
pub(super) fn tag_changes(wanted: &Tags, live: &Tags, ours: &[String]) -> (Tags, Vec<String>) {
    let set = wanted.clone().into_iter().filter(|(key, value)| live.get(key) != Some(value));
    (set.collect(), ours.iter().filter(|key| live.contains_key(*key) && !wanted.contains_key(*key)).cloned().collect())
}

pub(super) fn unhealthy(ObservedNodeGroup { settings, state, issues, .. }: &ObservedNodeGroup) -> Cause {
    Cause::new(
        Reason::NodeGroupUnhealthy,
        format!("the node group {} is {state:?}: {}", settings.name, issues.join("; ")),
    )
}

fn same_set<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.iter().all(|item| b.contains(item)) && b.iter().all(|item| a.contains(item))
}

pub(super) struct Observed<'a> {
    pub(super) settings: &'a EksSettings,
    /// `None` leaves it as it is.
    pub(super) deletion_protection: Option<bool>,
    pub(super) mark: &'a str,
    pub(super) identity: &'a Identity,
    pub(super) upgrade: Option<&'a Upgrade>,
    pub(super) cluster: &'a ObservedCluster,
    pub(super) node_groups: &'a [ObservedNodeGroup],
    /// `None` if the cluster takes none.
    pub(super) entries: Option<&'a [ObservedAccessEntry]>,
    pub(super) pod_identities: &'a [ObservedPodIdentity],
    /// For the network and the nodes' role.
    pub(super) status: &'a EksStatus,
    /// What the groups that take over from others must have, and how many of their nodes are Ready.
    pub(super) successors: &'a Sizes,
    pub(super) ready_nodes: &'a Result<Sizes, Cause>,
}

impl Observed<'_> {
    /// With none, the cluster is as specified.
    pub(super) fn steps(&self) -> Vec<Step> {
        let mut steps = self.entries.map(|entries| self.access_steps(entries)).unwrap_or_default();
        steps.extend(self.pod_identity_steps());
        steps.extend(self.setting_steps());
        let node_steps = self.node_steps();
        let nodes_at_rest = node_steps.iter().all(|step| matches!(step, Step::Fail(_)));
        steps.extend(node_steps);
        steps.extend(self.version_step().filter(|_| nodes_at_rest));
        steps
    }

    fn our_groups(&self) -> impl Iterator<Item = &ObservedNodeGroup> {
        self.node_groups.iter().filter(|group| is_marked(&group.tags, self.mark))
    }

    pub(super) fn node_version(&self) -> Option<Minor> {
        self.our_groups().filter_map(|group| group.version).min()
    }

    fn our_tags(&self) -> Tags {
        [(OWNER_MARK.into(), self.mark.into())].into()
    }

    fn take_over(&self, arn: &str) -> Step {
        match self.settings.adopt {
            EksAdoptPolicy::Always => Step::Claim(arn.into()),
            EksAdoptPolicy::Never => Step::Fail(Cause::new(
                Reason::NotOwned,
                format!("{arn} exists and is not this ManagedCluster's; set adopt: Always to take it over"),
            )),
        }
    }

    /// Only what the spec gives is compared.
    fn setting_steps(&self) -> impl Iterator<Item = Step> {
        let (wanted, live) = (self.settings, self.cluster);
        let access =
            wanted.endpoint_access.clone().filter(|access| access.normalized() != live.endpoint_access.normalized());
        let key = Some(&wanted.encryption_key_arn).filter(|key| !key.is_empty() && **key != live.encryption_key_arn);
        let encryption = key.map(|key| match live.encryption_key_arn.as_str() {
            "" => Step::Cluster(ClusterChange::Encryption(key.clone())),
            other => Step::Fail(Cause::new(
                Reason::EncryptionKeyFixed,
                format!("the cluster has the key {other}, and EKS cannot change it"),
            )),
        });
        let changes = [
            self.deletion_protection
                .filter(|is_on| *is_on != live.deletion_protection)
                .map(ClusterChange::DeletionProtection),
            (live.takes_access_entries == Some(false)).then_some(ClusterChange::EnableAccessEntries),
            access.map(ClusterChange::EndpointAccess),
            wanted.logging.clone().filter(|logs| !same_set(logs, &live.logging)).map(ClusterChange::Logging),
        ];
        changes.into_iter().flatten().map(Step::Cluster).chain(encryption)
    }

    fn access_steps(&self, live: &[ObservedAccessEntry]) -> Vec<Step> {
        let is_own = |entry: &AccessEntry| self.identity.is(&entry.principal_arn);
        // Ours is whatever it is, with what the spec adds, and always an administrator's.
        let existing = live.iter().map(|entry| &entry.settings).find(|entry| is_own(entry));
        let listed = self.settings.access_entries.iter().find(|entry| is_own(entry));
        let principal_arn =
            existing.or(listed).map_or(&self.identity.principal_arn, |entry| &entry.principal_arn).clone();
        let mut own = AccessEntry { principal_arn, ..listed.or(existing).cloned().unwrap_or_default() };
        let admin =
            format!("arn:{}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy", self.identity.partition);
        own.policy_arns.extend((!own.policy_arns.contains(&admin)).then_some(admin));

        let wanted: Vec<_> =
            [&own].into_iter().chain(self.settings.access_entries.iter().filter(|entry| !is_own(entry))).collect();
        let mut steps = Vec::new();
        for entry in &wanted {
            let change = |change| Step::Access(entry.principal_arn.clone(), change);
            let had = match live.iter().find(|other| other.settings.principal_arn == entry.principal_arn) {
                Some(found) if is_own(entry) || is_marked(&found.tags, self.mark) => {
                    steps.extend(
                        (entry.kind == AccessEntryType::Standard && !same_set(&entry.groups, &found.settings.groups))
                            .then(|| change(AccessChange::SetGroups(entry.groups.clone()))),
                    );
                    found.settings.policy_arns.as_slice()
                }
                Some(found) => {
                    steps.push(self.take_over(&found.arn));
                    continue;
                }
                None => {
                    steps.push(change(AccessChange::Create {
                        kind: entry.kind,
                        groups: entry.groups.clone(),
                        tags: self.our_tags(),
                    }));
                    &[]
                }
            };
            let added =
                entry.policy_arns.iter().filter(|policy| !had.contains(policy)).cloned().map(AccessChange::Associate);
            let dropped = had
                .iter()
                .filter(|policy| !entry.policy_arns.contains(policy))
                .cloned()
                .map(AccessChange::Disassociate);
            steps.extend(added.chain(dropped).map(change));
        }
        let ours =
            live.iter().filter(|entry| is_marked(&entry.tags, self.mark)).map(|entry| &entry.settings.principal_arn);
        let unwanted = ours.filter(|principal| wanted.iter().all(|entry| entry.principal_arn != **principal));
        steps.extend(unwanted.map(|principal| Step::Access(principal.clone(), AccessChange::Delete)));
        steps
    }

    fn pod_identity_steps(&self) -> Vec<Step> {
        let (wanted, live) = (&self.settings.pod_identities, self.pod_identities);
        let is_same =
            |a: &PodIdentity, b: &PodIdentity| (&a.namespace, &a.service_account) == (&b.namespace, &b.service_account);
        let step = |identity: &PodIdentity| {
            let change = match live.iter().find(|live| is_same(&live.settings, identity)) {
                None => PodIdentityChange::Create { tags: self.our_tags() },
                Some(live) if !is_marked(&live.tags, self.mark) => return Some(self.take_over(&live.arn)),
                Some(live) if live.settings == *identity => return None,
                Some(live) => PodIdentityChange::SetRole { id: live.id.clone() },
            };
            Some(Step::PodIdentity(identity.clone(), change))
        };
        let unwanted = live
            .iter()
            .filter(|live| is_marked(&live.tags, self.mark) && !wanted.iter().any(|it| is_same(it, &live.settings)));
        let removals = unwanted
            .map(|live| Step::PodIdentity(live.settings.clone(), PodIdentityChange::Delete { id: live.id.clone() }));
        wanted.iter().filter_map(step).chain(removals).collect()
    }

    fn awaited_nodes(&self) -> Option<Step> {
        let ready = |name: &str| self.ready_nodes.as_ref().ok().and_then(|ready| ready.get(name).copied()).unwrap_or(0);
        let (name, size) = self.successors.iter().find(|(name, size)| ready(name) < **size)?;
        let state = match self.ready_nodes {
            Ok(_) => format!("{} are", ready(name)),
            Err(cause) => format!("the cluster does not tell: {}", cause.message),
        };
        let message = format!("the node group {name} replaces another once {size} of its nodes are Ready, and {state}");
        Some(Step::Wait(Cause::new(Reason::Updating, message)))
    }

    /// With the role and the subnets that the spec leaves open.
    fn completed(&self, wanted: &NodeGroup) -> NodeGroup {
        let has_no_nat =
            self.settings.network.as_ref().is_some_and(|network| network.nat_gateways == NatGateways::None);
        let usual = if has_no_nat { &self.status.public_subnet_ids } else { &self.cluster.subnet_ids };
        NodeGroup {
            role_arn: if wanted.create_role { &self.status.node_role_arn } else { &wanted.role_arn }.clone(),
            subnet_ids: if wanted.subnet_ids.is_empty() { usual } else { &wanted.subnet_ids }.clone(),
            ..wanted.clone()
        }
    }

    /// A group that has left the spec goes once those that take its place have their nodes.
    fn node_steps(&self) -> Vec<Step> {
        let wanted = &self.settings.node_groups;
        let mut steps: Vec<_> = wanted.iter().filter_map(|group| self.node_step(group)).collect();
        steps.extend(self.awaited_nodes().filter(|_| steps.is_empty()));
        let unwanted = self.our_groups().filter(|group| wanted.iter().all(|other| other.name != group.settings.name));
        let removal =
            |group: &ObservedNodeGroup| match Step::NodeGroup(group.settings.name.clone(), NodeGroupChange::Delete) {
                step if group.state == NodeGroupState::Deleting => Step::Wait(Cause::new(Reason::Updating, step)),
                step => step,
            };
        let stuck = self
            .our_groups()
            .filter(|group| group.state == NodeGroupState::DeleteFailed)
            .map(unhealthy)
            .map(Step::Fail);
        if steps.is_empty() { unwanted.map(removal).chain(stuck).collect() } else { steps }
    }

    fn node_step(&self, wanted: &NodeGroup) -> Option<Step> {
        let (name, size) = (&wanted.name, self.successors.get(&wanted.name).copied().unwrap_or(0).max(wanted.min_size));
        let change = |change| Step::NodeGroup(name.clone(), change);
        let Some(live) = self.node_groups.iter().find(|group| group.settings.name == *name) else {
            return Some(change(NodeGroupChange::Create {
                desired: self.completed(wanted).into(),
                size,
                version: self.cluster.version.clone(),
                tags: self.our_tags(),
            }));
        };
        let had = &live.settings;
        let same = (had.min_size, had.max_size, &had.labels) == (wanted.min_size, wanted.max_size, &wanted.labels)
            && same_set(&had.taints, &wanted.taints)
            && self.successors.get(name).is_none_or(|size| live.desired_size >= *size);
        let template = wanted
            .launch_template
            .as_ref()
            .filter(|it| !it.version.is_empty() && had.launch_template.as_ref() != Some(it));
        let lacking = self.due_node_version().filter(|due| live.version.is_some_and(|version| version < *due));
        // A launch template's own image has the version that it has.
        let has_own_image = wanted.ami_type == CUSTOM_AMI;
        Some(match (live.state, lacking) {
            _ if !is_marked(&live.tags, self.mark) => self.take_over(&live.arn),
            (NodeGroupState::CreateFailed | NodeGroupState::DeleteFailed, _) => Step::Fail(unhealthy(live)),
            (state @ (NodeGroupState::Creating | NodeGroupState::Updating | NodeGroupState::Deleting), _) => {
                Step::Wait(Cause::new(Reason::Updating, format!("the node group {name} is {state:?}")))
            }
            _ if !same => change(NodeGroupChange::Configure {
                desired: wanted.clone().into(),
                size,
                observed: live.clone().into(),
            }),
            _ if let Some(template) = template => {
                change(NodeGroupChange::LaunchTemplate(template.clone(), live.version.filter(|_| !has_own_image)))
            }
            (_, Some(version)) if has_own_image => Step::Wait(Cause::new(
                Reason::Upgrading,
                format!("the node group {name} has its own image; give it a launchTemplate.version that has {version}"),
            )),
            (_, Some(version)) => change(NodeGroupChange::Upgrade(version)),
            (NodeGroupState::Degraded, None) => Step::Fail(unhealthy(live)),
            (NodeGroupState::Active, None) => return None,
        })
    }

    /// Nodes follow the control plane, after the stages of AfterControlPlaneUpgrade.
    fn due_node_version(&self) -> Option<Minor> {
        let live = Minor::of(&self.cluster.version).filter(|_| !self.settings.version.is_empty())?;
        let is_held = |upgrade: &Upgrade| {
            Minor::of(&upgrade.to) <= Some(live) && !upgrade.has_passed(Hook::AfterControlPlaneUpgrade)
        };
        (!self.upgrade.is_some_and(is_held)).then_some(live)
    }

    fn version_step(&self) -> Option<Step> {
        let (live, wanted) = (Minor::of(&self.cluster.version)?, Minor::of(&self.settings.version)?);
        Some(match self.upgrade {
            Some(upgrade)
                if live < wanted
                    && Minor::of(&upgrade.to) == Some(live.next())
                    && upgrade.has_passed(Hook::BeforeClusterUpgrade) =>
            {
                Step::Cluster(ClusterChange::Version(live.next()))
            }
            Some(Upgrade { to, step, held_by, .. }) if !held_by.is_empty() => Step::Wait(Cause::new(
                Reason::Upgrading,
                format!("the upgrade to {to} is at {step:?}, and waits for {}", brief_list(held_by)),
            )),
            _ if live < wanted => {
                Step::Wait(Cause::new(Reason::Upgrading, format!("the upgrade to {} is about to begin", live.next())))
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(versions: [&str; 3], upgrade: Option<(&str, Hook, bool)>) -> Vec<String> {
        let steps = steps_for(NodeGroup::default(), versions, upgrade);
        steps.iter().filter(|step| !matches!(step, Step::Wait(_))).map(ToString::to_string).collect()
    }

    fn steps_for(group: NodeGroup, versions: [&str; 3], upgrade: Option<(&str, Hook, bool)>) -> Vec<Step> {
        let [wanted, control_plane, nodes] = versions;
        let settings = EksSettings { version: wanted.into(), node_groups: vec![group], ..EksSettings::default() };
        let tags: Tags = [(OWNER_MARK.into(), "ours".into())].into();
        let node_groups = [ObservedNodeGroup { version: Minor::of(nodes), tags, ..ObservedNodeGroup::default() }];
        let cluster = ObservedCluster { version: control_plane.into(), ..ObservedCluster::default() };
        let upgrade = upgrade.map(|(to, step, held)| Upgrade {
            from: String::new(),
            to: to.into(),
            step,
            held_by: Vec::from_iter(held.then(|| "a".into())),
        });
        let observed = Observed {
            settings: &settings,
            deletion_protection: None,
            mark: "ours",
            identity: &Identity::default(),
            upgrade: upgrade.as_ref(),
            cluster: &cluster,
            node_groups: &node_groups,
            entries: None,
            pod_identities: &[],
            status: &EksStatus::default(),
            successors: &Sizes::new(),
            ready_nodes: &Ok(Sizes::new()),
        };
        observed.steps()
    }

    #[test]
    fn a_launch_template_upgrades_only_nodes_with_its_own_image_and_those_are_waited_for_by_name() {
        let template = outfitter_api::LaunchTemplate { id: "lt-1".into(), version: "2".into() };
        let (halfway, held) = (["1.34", "1.34", "1.33"], Some(("1.34.0", Hook::AfterControlPlaneUpgrade, true)));
        let custom = NodeGroup { ami_type: CUSTOM_AMI.into(), ..NodeGroup::default() };
        for (group, kept) in [(NodeGroup::default(), Minor::of("1.33")), (custom.clone(), None)] {
            assert_eq!(
                steps_for(NodeGroup { launch_template: Some(template.clone()), ..group }, halfway, held),
                [Step::NodeGroup(String::new(), NodeGroupChange::LaunchTemplate(template.clone(), kept))]
            );
        }
        let steps = steps_for(custom, halfway, None);
        assert!(matches!(&steps[..], [Step::Wait(cause)] if cause.message.contains("launchTemplate.version")));
    }

    #[test]
    fn an_upgrade_goes_one_minor_at_a_time_and_each_part_waits_for_its_stages() {
        use Hook::{AfterControlPlaneUpgrade as After, BeforeClusterUpgrade as Before};
        let (fresh, halfway, nothing) = (["1.35", "1.33", "1.33"], ["1.35", "1.34", "1.33"], [""; 0]);
        assert_eq!(steps(fresh, None), nothing);
        assert_eq!(steps(fresh, Some(("1.34.0", Before, true))), nothing);
        assert_eq!(steps(fresh, Some(("1.34.0", Before, false))), ["upgrading the control plane to 1.34"]);
        assert_eq!(steps(halfway, Some(("1.34.0", Before, false))), nothing);
        assert_eq!(steps(halfway, Some(("1.34.0", After, true))), nothing);
        assert_eq!(steps(halfway, Some(("1.34.0", After, false))), ["upgrading the node group  to 1.34"]);
        // Nodes that lag go first, and a cluster that AWS has upgraded further is left there.
        assert_eq!(steps(halfway, Some(("1.35.0", Before, false))), ["upgrading the node group  to 1.34"]);
        assert_eq!(steps(["1.33", "1.34", "1.34"], None), nothing);
    }
}
