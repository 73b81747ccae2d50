use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CLUSTER_LABEL, Column, Component, Conditions, DeletionPolicy, FaultKind, Faults, InventoryEntry, LabelSelector,
    NameRef, Object, Placement, ReleaseRef, Revision, Run, SERVICE_LABEL, SourceKind, Spec, Stages, Use, is_default,
    names, schema::partial_components,
};

pub type ClusterAddon = Object<ClusterAddonSpec>;

pub const CLUSTER_REF_FIELD: &str = "spec.clusterRef.name";

/// The components to keep on one cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAddonSpec {
    /// The ManagedCluster. It cannot be changed.
    pub cluster_ref: NameRef,
    /// Stops all work but deletion.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The revision of its ManagedService that it has. The service sets it.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<Revision>,
    #[serde(flatten)]
    pub bundle: Bundle,
}

// What a ManagedService hands to each of its ClusterAddons.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    /// When two ClusterAddons want one release, the higher priority holds it. A tie leaves it with its holder.
    #[serde(default = "default_priority")]
    #[schemars(range(min = 0, max = 2147483646))]
    pub priority: i32,
    /// What becomes of a component that is no longer wanted: Delete uninstalls it, and Orphan leaves it in place.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// The ServiceAccount of this namespace that components with `placement: Hub` act as. They need one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hub_service_account_name: String,
    /// What to install. A component that leaves this list is uninstalled.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub components: Vec<Component>,
    /// Changes to the components for some clusters, made in order.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 100))]
    pub overrides: Vec<Override>,
    /// For each hook of the cluster's lifecycle, changes to make strictly in order, before all others.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages: Stages,
}

fn default_priority() -> i32 {
    100
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// Only for clusters with these labels.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster_selector: Option<LabelSelector>,
    /// Only for clusters whose Kubernetes version, less any suffix, is in this range, such as `>=1.34`.
    #[serde(skip_serializing_if = "is_default")]
    pub kubernetes_version: Option<String>,
    /// Parts of components, merged in by name: maps merge and lists replace. A new name adds a whole component.
    #[schemars(schema_with = "partial_components")]
    pub components: Vec<Value>,
}

/// What Outfitter has done and seen. Only Outfitter writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterAddonStatus {
    /// The generation that this status speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, Reconciling and Stalled.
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
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentStatus {
    /// The component's name.
    pub name: String,
    /// Where the component stands. Superseded means that a ClusterAddon of higher priority holds its release.
    pub phase: Phase,
    /// The version of the chart or EKS add-on that was last Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The Helm revision that was last Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<i32>,
    /// A digest of the inputs that the phase speaks of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
    /// The cause of the phase, as one word.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The cause of the phase, as a sentence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The release or EKS add-on that the component wants, while another holds it.
    #[serde(skip_serializing_if = "is_default")]
    pub contested: Option<Contested>,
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    WaitingForPreCondition,
    Applying,
    WaitingForPostCondition,
    Ready,
    Failed,
    Conflict,
    Superseded,
    Deleting,
    Absent,
}

impl Phase {
    /// Nothing more is to be done.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Ready | Self::Superseded | Self::Absent)
    }

    pub fn is_failing(self) -> bool {
        matches!(self, Self::Failed | Self::Conflict)
    }
}

impl ClusterAddon {
    /// The ManagedService that made it, as its name says.
    pub fn service_name(&self) -> Option<&str> {
        self.metadata.name.split_once('.').map(|(service, _)| service)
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

    fn columns() -> Vec<Column<Self>> {
        let progress = |addon: &ClusterAddon| {
            let wanted = || addon.status.components.iter().filter(|component| component.phase != Phase::Absent);
            format!("{}/{}", wanted().filter(|component| component.phase.is_settled()).count(), wanted().count())
        };
        let own = [
            Column::text("Cluster", "The ManagedCluster.", |addon: &ClusterAddon| addon.spec.cluster_ref.name.clone()),
            Column::text("Components", "How many are in place, of those that are wanted.", progress),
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

impl Bundle {
    pub(crate) fn validate(&self, old: Option<&Self>, faults: &mut Faults) {
        if !self.hub_service_account_name.is_empty() {
            faults.check("spec.hubServiceAccountName", &self.hub_service_account_name, names::dns_subdomain);
        }
        for (index, component) in self.components.iter().enumerate() {
            let path = format!("spec.components[{index}]");
            component.validate(&path, faults);
            let before =
                old.and_then(|old| old.components.iter().find(|before| before.name == component.name)?.helm.as_ref());
            if let Some(helm) = &component.helm {
                let advice = "give the component another name, and keep its releaseName and namespace";
                faults.immutable(
                    &format!("{path}.helm.delivery"),
                    &helm.delivery,
                    before.map(|before| &before.delivery),
                    advice,
                );
            }
        }
        for (index, change) in self.overrides.iter().enumerate() {
            if let Some(selector) = &change.cluster_selector {
                selector.validate(&format!("spec.overrides[{index}].clusterSelector"), faults);
            }
        }
    }

    pub(crate) fn uses(&self) -> Vec<Use> {
        let source = |kind, name| if kind == SourceKind::ConfigMap { Use::ConfigMap(name) } else { Use::Secret(name) };
        let mut uses = Vec::new();
        for Component { helm, secret_copy, .. } in &self.components {
            let login = helm.as_ref().and_then(|helm| Some(&helm.chart.as_ref()?.secret_ref.as_ref()?.name));
            uses.extend(
                login.into_iter().chain(secret_copy.as_ref().map(|copy| &copy.source)).cloned().map(Use::Secret),
            );
            uses.extend(
                helm.iter().flat_map(|helm| &helm.values_from).map(|values| source(values.kind, values.name.clone())),
            );
        }
        // An override is only part of a component, and so is JSON.
        for fragment in self.overrides.iter().flat_map(|change| &change.components) {
            let name = |value: &Value| value.as_str().map(str::to_owned);
            let secrets = [&fragment["helm"]["chart"]["secretRef"]["name"], &fragment["secretCopy"]["source"]];
            uses.extend(secrets.into_iter().filter_map(name).map(Use::Secret));
            for values in fragment["helm"]["valuesFrom"].as_array().into_iter().flatten() {
                let kind = if values["kind"] == "ConfigMap" { SourceKind::ConfigMap } else { SourceKind::Secret };
                uses.extend(name(&values["name"]).map(|name| source(kind, name)));
            }
        }
        uses.extend(
            (!self.hub_service_account_name.is_empty())
                .then(|| Use::ServiceAccount(self.hub_service_account_name.clone())),
        );
        uses.sort();
        uses.dedup();
        uses
    }

    /// The ServiceTemplates that it names, for any cluster.
    pub fn service_templates(&self) -> impl Iterator<Item = &str> {
        let own = self.components.iter().filter_map(|component| component.helm.as_ref()?.service_template.as_deref());
        let overrides = self.overrides.iter().flat_map(|change| &change.components);
        own.chain(overrides.filter_map(|fragment| fragment["helm"]["serviceTemplate"].as_str()))
    }
}
