use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Admitted, Bundle, CLUSTER_LABEL, Cause, ChangeAction, ChangedBy, Column, ComponentHealth, ConditionStatus,
    Conditioned, Conditions, FaultKind, Faults, HEALTHY, HeldRemoval, Hook, InventoryEntry, KnownChart, LastChange,
    LastCheck, NameRef, NamespacedName, Object, Phase, Placement, Readiness, Reason, ReleaseRef, Restored, Revision,
    Run, SERVICE_LABEL, Spec, Use, is_default, names,
};

pub type ClusterAddon = Object<ClusterAddonSpec>;

pub const CLUSTER_REF_FIELD: &str = "spec.clusterRef.name";

/// The components to keep on one cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAddonSpec {
    /// The ManagedCluster. It cannot be changed.
    pub cluster_ref: NameRef,
    /// Stops installs, upgrades, drift correction and stages. A deletion goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The revision of its ManagedService that it has. The service sets it.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<Revision>,
    #[serde(flatten)]
    pub bundle: Bundle,
}

/// What Outfitter has done and seen. Only Outfitter writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAddonStatus {
    /// The generation that this status speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, Reconciling, Stalled and Healthy; and ChartChanged, once a chart has been published again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The state of each component, including those that are being removed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub components: Vec<ComponentStatus>,
    /// The latest run of stages.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<Run>,
    /// Everything that may be installed. An entry is written before the installation, and stays until removal is confirmed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inventory: Vec<InventoryEntry>,
    /// The removals that wait for approval. Those of a service's ClusterAddon are in the service's status.
    #[serde(skip_serializing_if = "is_default")]
    pub held_removal: Option<HeldRemoval>,
    /// The charts in use, each as it was first downloaded. Those of a service's ClusterAddon are in the service's status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub charts: Vec<KnownChart>,
    /// Who has changed the ClusterAddon. The API server records that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_by: ChangedBy,
    /// On a cluster with windows: the last change that was let in.
    #[serde(skip_serializing_if = "is_default")]
    pub admitted: Option<Admitted>,
    /// Set by a restore, until the cluster is found to match, the spec changes, or someone approves.
    #[serde(skip_serializing_if = "is_default")]
    pub restored: Option<Restored>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentStatus {
    /// The component's name.
    pub name: String,
    /// Where the component stands. Superseded means that a ClusterAddon of higher priority holds its release.
    pub phase: Phase,
    /// The version of the chart or EKS add-on that was last Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The commit or digest that was last Ready, of a source or of a chart that names one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: String,
    /// The Helm revision that was last Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<i32>,
    /// A digest of the inputs that the phase speaks of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
    /// The `revision.recheck` that the phase speaks of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recheck: String,
    /// The cause of the phase, as one word.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Reason,
    /// The cause of the phase, as a sentence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The release or EKS add-on that the component wants, while another holds it.
    #[serde(skip_serializing_if = "is_default")]
    pub contested: Option<Contested>,
    /// Whether what is installed is well now.
    #[serde(skip_serializing_if = "is_default")]
    pub health: Option<ComponentHealth>,
    /// The change that is under way, or else the last one.
    #[serde(skip_serializing_if = "is_default")]
    pub last_change: Option<LastChange>,
    /// When it was last found or made to be as it should be.
    #[serde(skip_serializing_if = "is_default")]
    pub last_check: Option<LastCheck>,
}

impl ComponentStatus {
    /// Whether its first install is over.
    pub fn was_installed(&self) -> bool {
        match &self.last_change {
            Some(change) => change.action != ChangeAction::Install || change.finished_at.is_some(),
            None => self.phase == Phase::Ready || !self.version.is_empty() || self.last_check.is_some(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contested {
    /// Where the release is.
    pub placement: Placement,
    /// The release, if it is one.
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<ReleaseRef>,
    /// The EKS add-on, if it is one.
    #[serde(skip_serializing_if = "is_default")]
    pub eks_addon: Option<String>,
    /// The ClusterAddon that holds it.
    pub addon: String,
    /// The component that holds it.
    pub component: String,
}

/// The ManagedService that makes the ClusterAddon of this name.
pub fn service_of(addon: &str) -> Option<&str> {
    addon.split_once('.').map(|(service, _)| service)
}

impl ClusterAddon {
    /// What its conditions say of the current spec, if they speak of it.
    pub fn readiness(&self) -> Option<(Readiness, Cause)> {
        self.status.conditions.readiness(self.metadata.generation)
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.readiness(), Some((Readiness::Ready, _)))
    }

    pub fn has_reason(&self, reason: &Reason) -> bool {
        self.status.conditions.ready(self.metadata.generation).is_some_and(|ready| ready.reason == *reason)
    }

    /// Why it is not Healthy, if it is known not to be.
    pub fn ailment(&self) -> Option<&str> {
        let condition = self.status.conditions.get(HEALTHY)?;
        (condition.status == ConditionStatus::False).then_some(&condition.message)
    }

    pub fn is_paused(&self) -> bool {
        self.spec.revision.as_ref().is_some_and(|revision| revision.paused)
    }

    pub fn has_unproved_change(&self) -> bool {
        self.status.inventory.iter().any(|entry| entry.unproved)
    }

    pub fn cluster(&self) -> NamespacedName {
        self.metadata.sibling(&self.spec.cluster_ref.name)
    }

    pub fn component_status(&self, component: &str) -> Option<&ComponentStatus> {
        self.status.components.iter().find(|status| status.name == component)
    }

    /// Whether the entry's component ever was. Plain objects have no version to tell by, and count as if they were.
    pub fn has_been_ready(&self, entry: &InventoryEntry) -> bool {
        !entry.objects.is_empty()
            || self.component_status(&entry.component).is_some_and(|status| !status.version.is_empty())
    }

    /// Whether every stage of `hook` is done.
    pub fn has_run(&self, hook: Hook) -> bool {
        self.status.run.as_ref().is_some_and(|run| run.hook == hook && run.current().is_none())
    }

    /// The ManagedService that made it, as its name says.
    pub fn service_name(&self) -> Option<&str> {
        service_of(&self.metadata.name)
    }
}

impl Conditioned for ClusterAddonSpec {
    fn conditions(status: &mut Self::Status) -> &mut Conditions {
        &mut status.conditions
    }
}

impl Spec for ClusterAddonSpec {
    type Status = ClusterAddonStatus;

    const KIND: &str = "ClusterAddon";
    const PLURAL: &str = "clusteraddons";
    const SHORT_NAMES: &[&str] = &["cad"];
    const DESCRIPTION: &str =
        "Components to keep installed on one cluster. A ManagedService makes one for each cluster that it selects.";
    const SELECTABLE_FIELDS: &[&str] = &[CLUSTER_REF_FIELD];
    const NAMES_WRITERS: bool = true;

    fn columns() -> Vec<Column<Self>> {
        let progress = |addon: &ClusterAddon| {
            let wanted = || addon.status.components.iter().filter(|component| component.phase != Phase::Absent);
            format!("{}/{}", wanted().filter(|component| component.phase.is_settled()).count(), wanted().count())
        };
        let own = [
            Column::text("Cluster", "The ManagedCluster.", |addon: &ClusterAddon| addon.spec.cluster_ref.name.clone()),
            Column::text("Components", "How many are in place, of those that are wanted.", progress),
            Column::text("Healthy", "Whether what is installed is well now.", |addon: &ClusterAddon| {
                format!("{:?}", addon.status.conditions.get(HEALTHY).map_or(ConditionStatus::Unknown, |it| it.status))
            }),
            Column::count("Priority", "Its claim on a shared release.", |addon: &ClusterAddon| {
                addon.spec.bundle.priority
            })
            .wide(),
        ];
        Column::around_ready(|addon| &addon.status.conditions, own)
    }

    fn validate(addon: &ClusterAddon, old: Option<&ClusterAddon>, faults: &mut Faults) {
        let (name, cluster) = (&addon.metadata.name, &addon.spec.cluster_ref.name);
        let label = |key| addon.metadata.labels.get(key);
        let is_child = label(CLUSTER_LABEL) == Some(cluster)
            && label(SERVICE_LABEL).is_some_and(|service| *name == format!("{service}.{cluster}"));
        if old.is_none() && name.contains('.') && !is_child {
            faults.add(
                FaultKind::Invalid,
                "metadata.name",
                format!("{name:?}: names with a dot are kept for the children of a ManagedService"),
            );
        }
        if addon.spec.revision.is_some() && addon.service_name().is_none() {
            faults.add(FaultKind::Forbidden, "spec.revision", "only the child of a ManagedService has one");
        }
        faults.check(CLUSTER_REF_FIELD, cluster, names::dns_label);
        faults.immutable(
            "spec.clusterRef",
            &addon.spec.cluster_ref,
            old.map(|old| &old.spec.cluster_ref),
            "create another ClusterAddon",
        );
        // A child follows its service, which may have dropped a component and added it anew.
        addon.spec.bundle.validate(old.filter(|_| addon.service_name().is_none()).map(|old| &old.spec.bundle), faults);
    }

    fn uses(&self) -> Vec<Use> {
        self.bundle.uses()
    }
}
