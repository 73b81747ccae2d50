use aws_sdk_eks::types::{
    self as sdk, CapacityTypes, LaunchTemplateSpecification, NodegroupScalingConfig, NodegroupStatus,
    UpdateLabelsPayload, UpdateTaintsPayload,
};
use outfitter_api::{CUSTOM_AMI, CapacityType, LaunchTemplate, Minor, NodeGroup, Taint, TaintEffect};

use super::{Eks, format_issue, from_sdk, non_empty, to_sdk, update_id};
use crate::{Error, Result, Tags, error::ignore_not_found};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ObservedNodeGroup {
    pub settings: NodeGroup,
    pub state: NodeGroupState,
    pub arn: String,
    pub version: Option<Minor>,
    pub desired_size: i32,
    /// In milliseconds since 1970.
    pub created: i64,
    pub tags: Tags,
    pub issues: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NodeGroupState {
    #[default]
    Active,
    Creating,
    Updating,
    Deleting,
    Degraded,
    CreateFailed,
    DeleteFailed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeGroupChange {
    /// `desired` has its role and its subnets.
    Create {
        desired: Box<NodeGroup>,
        size: i32,
        version: String,
        tags: Tags,
    },
    /// It gets at least `size` nodes, within its bounds.
    Configure {
        desired: Box<NodeGroup>,
        size: i32,
        observed: Box<ObservedNodeGroup>,
    },
    /// With the version that the nodes are to keep. Without one, EKS gives them that of the control plane.
    LaunchTemplate(LaunchTemplate, Option<Minor>),
    Upgrade(Minor),
    Delete,
}

const EFFECTS: [(TaintEffect, sdk::TaintEffect); 3] = [
    (TaintEffect::NoSchedule, sdk::TaintEffect::NoSchedule),
    (TaintEffect::PreferNoSchedule, sdk::TaintEffect::PreferNoSchedule),
    (TaintEffect::NoExecute, sdk::TaintEffect::NoExecute),
];

fn taints<'a>(taints: impl IntoIterator<Item = &'a Taint>) -> Option<Vec<sdk::Taint>> {
    let convert = |taint: &Taint| {
        let effect = EFFECTS.into_iter().find_map(|(ours, theirs)| (ours == taint.effect).then_some(theirs));
        sdk::Taint::builder().key(&taint.key).set_value(non_empty(&taint.value)).set_effect(effect).build()
    };
    non_empty(&taints.into_iter().map(convert).collect())
}

fn scaling(desired: &NodeGroup, desired_size: Option<i32>) -> NodegroupScalingConfig {
    NodegroupScalingConfig::builder()
        .min_size(desired.min_size)
        .max_size(desired.max_size)
        .set_desired_size(desired_size)
        .build()
}

fn launch_template(LaunchTemplate { id, version }: &LaunchTemplate) -> LaunchTemplateSpecification {
    LaunchTemplateSpecification::builder().id(id).set_version(non_empty(version)).build()
}

impl From<sdk::Nodegroup> for ObservedNodeGroup {
    fn from(group: sdk::Nodegroup) -> Self {
        let scaling = group.scaling_config.clone().unwrap_or_else(|| NodegroupScalingConfig::builder().build());
        let taint = |taint: &sdk::Taint| {
            let effect =
                EFFECTS.into_iter().find_map(|(ours, theirs)| (Some(&theirs) == taint.effect()).then_some(ours))?;
            Some(Taint { key: taint.key()?.into(), value: taint.value().unwrap_or_default().into(), effect })
        };
        let issues = group.health().into_iter().flat_map(|health| health.issues());
        Self {
            state: match group.status() {
                Some(NodegroupStatus::Active) => NodeGroupState::Active,
                Some(NodegroupStatus::Creating) => NodeGroupState::Creating,
                Some(NodegroupStatus::Deleting) => NodeGroupState::Deleting,
                Some(NodegroupStatus::Degraded) => NodeGroupState::Degraded,
                Some(NodegroupStatus::CreateFailed) => NodeGroupState::CreateFailed,
                Some(NodegroupStatus::DeleteFailed) => NodeGroupState::DeleteFailed,
                _ => NodeGroupState::Updating,
            },
            version: group.version().and_then(Minor::of),
            desired_size: scaling.desired_size.unwrap_or_default(),
            created: group.created_at.and_then(|time| time.to_millis().ok()).unwrap_or_default(),
            issues: issues.map(|found| format_issue(found.code().map(|code| code.as_str()), found.message())).collect(),
            settings: NodeGroup {
                taints: group.taints().iter().filter_map(taint).collect(),
                name: group.nodegroup_name.unwrap_or_default(),
                role_arn: group.node_role.unwrap_or_default(),
                instance_types: group.instance_types.unwrap_or_default(),
                min_size: scaling.min_size.unwrap_or_default(),
                max_size: scaling.max_size.unwrap_or_default(),
                labels: from_sdk(group.labels),
                launch_template: group.launch_template.map(|template| LaunchTemplate {
                    id: template.id.unwrap_or_default(),
                    version: template.version.unwrap_or_default(),
                }),
                // The rest cannot change, and is never compared.
                ..NodeGroup::default()
            },
            arn: group.nodegroup_arn.unwrap_or_default(),
            tags: from_sdk(group.tags),
        }
    }
}

impl Eks<'_> {
    pub async fn node_groups(self) -> Result<Vec<ObservedNodeGroup>> {
        let names = self.client.list_nodegroups().cluster_name(self.name).into_paginator().items().send().try_collect();
        let mut groups = Vec::new();
        for name in names.await.map_err(Error::from_sdk("ListNodegroups"))? {
            let request = self.client.describe_nodegroup().cluster_name(self.name).nodegroup_name(name);
            let response =
                ignore_not_found(Box::pin(request.send()).await.map_err(Error::from_sdk("DescribeNodegroup")))?;
            groups.extend(response.and_then(|response| response.nodegroup).map(Into::into));
        }
        Ok(groups)
    }

    /// Returns the id of the update, if it is one.
    pub async fn change_node_group(self, name: &str, change: &NodeGroupChange) -> Result<Option<String>> {
        match change {
            NodeGroupChange::Create { desired, size, version, tags } => {
                let request = self
                    .client
                    .create_nodegroup()
                    .cluster_name(self.name)
                    .nodegroup_name(name)
                    .set_version((desired.ami_type != CUSTOM_AMI).then(|| version.clone()))
                    .node_role(&desired.role_arn)
                    .set_subnets(Some(desired.subnet_ids.clone()))
                    .set_ami_type(desired.ami().unwrap_or_default().map(|name| name.as_str().into()))
                    .set_capacity_type((desired.capacity_type == CapacityType::Spot).then_some(CapacityTypes::Spot))
                    .set_disk_size(non_empty(&desired.disk_size))
                    .set_launch_template(desired.launch_template.as_ref().map(launch_template))
                    .set_instance_types(non_empty(&desired.instance_types))
                    .scaling_config(scaling(desired, Some(*size)))
                    .set_labels(to_sdk(&desired.labels))
                    .set_taints(taints(&desired.taints))
                    .set_tags(to_sdk(tags));
                Box::pin(request.send()).await.map(|_| None).map_err(Error::from_sdk("CreateNodegroup"))
            }
            NodeGroupChange::Configure { desired, size, observed } => {
                self.configure_node_group(desired, *size, observed).await
            }
            NodeGroupChange::Upgrade(version) => self.replace_nodes(name, Some(version.to_string()), None).await,
            NodeGroupChange::LaunchTemplate(template, version) => {
                self.replace_nodes(name, version.map(|version| version.to_string()), Some(launch_template(template)))
                    .await
            }
            NodeGroupChange::Delete => {
                let request = self.client.delete_nodegroup().cluster_name(self.name).nodegroup_name(name);
                ignore_not_found(Box::pin(request.send()).await.map_err(Error::from_sdk("DeleteNodegroup")))
                    .map(|_| None)
            }
        }
    }

    async fn replace_nodes(
        self,
        name: &str,
        version: Option<String>,
        template: Option<LaunchTemplateSpecification>,
    ) -> Result<Option<String>> {
        let request = self.client.update_nodegroup_version().cluster_name(self.name).nodegroup_name(name);
        let request = request.set_version(version).set_launch_template(template);
        Ok(update_id(Box::pin(request.send()).await.map_err(Error::from_sdk("UpdateNodegroupVersion"))?.update))
    }

    async fn configure_node_group(
        self,
        desired: &NodeGroup,
        size: i32,
        observed: &ObservedNodeGroup,
    ) -> Result<Option<String>> {
        let current = &observed.settings;
        let labels =
            UpdateLabelsPayload::builder().set_add_or_update_labels(to_sdk(&desired.labels)).set_remove_labels(
                non_empty(&current.labels.keys().filter(|key| !desired.labels.contains_key(*key)).cloned().collect()),
            );
        let is_unwanted =
            |old: &&Taint| desired.taints.iter().all(|new| (&new.key, new.effect) != (&old.key, old.effect));
        let changed_taints = UpdateTaintsPayload::builder()
            .set_add_or_update_taints(taints(&desired.taints))
            .set_remove_taints(taints(current.taints.iter().filter(is_unwanted)));
        // The size is an autoscaler's, and is sent only if it is out of bounds.
        let size = Some(observed.desired_size.max(size).max(desired.min_size).min(desired.max_size))
            .filter(|size| *size != observed.desired_size);
        let request = self
            .client
            .update_nodegroup_config()
            .cluster_name(self.name)
            .nodegroup_name(&desired.name)
            .scaling_config(scaling(desired, size))
            .set_labels((desired.labels != current.labels).then(|| labels.build()))
            .set_taints((desired.taints != current.taints).then(|| changed_taints.build()));
        Ok(update_id(Box::pin(request.send()).await.map_err(Error::from_sdk("UpdateNodegroupConfig"))?.update))
    }
}
