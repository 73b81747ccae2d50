//! The calls of EKS. Every listing is read to its end, or fails.

mod access;
mod addon;
mod cluster;
mod node_group;
mod pod_identity;

use std::collections::HashMap;

use aws_sdk_eks::types::{Update, UpdateStatus};

pub use self::{
    access::{AccessChange, ObservedAccessEntry},
    addon::{AddonSettings, AddonState, ObservedAddon},
    cluster::{ClusterChange, ObservedCluster},
    node_group::{NodeGroupChange, NodeGroupState, ObservedNodeGroup},
    pod_identity::{ObservedPodIdentity, PodIdentityChange},
};
use crate::{Account, Error, Result, Tags, error::ignore_not_found};

/// One cluster, which need not exist.
#[derive(Clone, Copy)]
pub struct Eks<'a> {
    client: &'a aws_sdk_eks::Client,
    name: &'a str,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    Running,
    /// It succeeded, or EKS no longer knows of it.
    Done,
    Failed(String),
}

#[derive(Clone, Copy)]
pub enum UpdateTarget<'a> {
    Cluster,
    NodeGroup(&'a str),
    Addon(&'a str),
}

impl Account {
    pub fn eks<'a>(&'a self, cluster: &'a str) -> Eks<'a> {
        Eks { client: &self.eks, name: cluster }
    }

    pub async fn cluster_names(&self) -> Result<Vec<String>> {
        self.eks
            .list_clusters()
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .map_err(Error::from_sdk("ListClusters"))
    }
}

impl Eks<'_> {
    pub async fn progress(self, target: UpdateTarget<'_>, id: &str) -> Result<Progress> {
        let request = self.client.describe_update().name(self.name).update_id(id);
        let request = match target {
            UpdateTarget::Cluster => request,
            UpdateTarget::NodeGroup(name) => request.nodegroup_name(name),
            UpdateTarget::Addon(name) => request.addon_name(name),
        };
        let response = ignore_not_found(Box::pin(request.send()).await.map_err(Error::from_sdk("DescribeUpdate")))?;
        let Some(update) = response.and_then(|response| response.update) else { return Ok(Progress::Done) };
        let errors = update
            .errors()
            .iter()
            .map(|error| format_issue(error.error_code().map(|code| code.as_str()), error.error_message()));
        Ok(match update.status() {
            Some(UpdateStatus::Successful) => Progress::Done,
            Some(UpdateStatus::Failed) => Progress::Failed(errors.collect::<Vec<_>>().join("; ")),
            Some(UpdateStatus::Cancelled) => Progress::Failed("it was cancelled".into()),
            _ => Progress::Running,
        })
    }

    /// Tags can be changed during an update.
    pub async fn retag(self, arn: &str, set: &Tags, remove: &[String]) -> Result<()> {
        if !remove.is_empty() {
            let request = self.client.untag_resource().resource_arn(arn).set_tag_keys(Some(remove.to_vec()));
            Box::pin(request.send()).await.map_err(Error::from_sdk("UntagResource"))?;
        }
        if !set.is_empty() {
            let request = self.client.tag_resource().resource_arn(arn).set_tags(to_sdk(set));
            Box::pin(request.send()).await.map_err(Error::from_sdk("TagResource"))?;
        }
        Ok(())
    }
}

fn format_issue(code: Option<&str>, message: Option<&str>) -> String {
    format!("{}: {}", code.unwrap_or("Unknown"), message.unwrap_or_default())
}

fn update_id(update: Option<Update>) -> Option<String> {
    update?.id
}

fn to_sdk(map: &Tags) -> Option<HashMap<String, String>> {
    (!map.is_empty()).then(|| map.clone().into_iter().collect())
}

fn from_sdk(map: Option<HashMap<String, String>>) -> Tags {
    map.into_iter().flatten().collect()
}

fn non_empty<T: Clone + Default + PartialEq>(value: &T) -> Option<T> {
    (*value != T::default()).then(|| value.clone())
}
