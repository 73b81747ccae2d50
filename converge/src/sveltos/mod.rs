//! The driver of releases that Sveltos delivers: one Profile for each.
//!
//! A Profile says `LeavePolicies` until the moment that we mean to uninstall. So nobody else's deletion of it, nor of
//! its namespace, removes anything from a cluster.

mod install;

mod profile;
mod registration;
mod remove;
mod secrets;
mod verdict;

use std::sync::Arc;

use outfitter_api::{Cause, ObjectRef};
use serde_json::Value;

pub(crate) use self::{install::install, registration::Registrant, remove::remove};
use crate::{
    addons::Goal,
    cluster::CAPI_CLUSTER,
    connection::Connection,
    hub::Hub,
    news::{Kind, News, Watched},
    objects::{OWNER_MARK, annotation},
    queue::Name,
};

pub(crate) const UNSUPPORTED: &str = "SveltosUnsupported";
const WAITING: &str = "AwaitingSveltos";

const PROFILE: Kind = ("config.projectsveltos.io/v1beta1", "Profile");
const SUMMARY: Kind = ("config.projectsveltos.io/v1beta1", "ClusterSummary");
const SVELTOS_CLUSTER: Kind = ("lib.projectsveltos.io/v1beta1", "SveltosCluster");

const SECRET: Kind = ("v1", "Secret");
/// On a ClusterSummary.
const PROFILE_LABEL: &str = "projectsveltos.io/profile-name";

const WATCHED: &[Watched] = &[
    (PROFILE, "profiles", None),
    (SUMMARY, "clustersummaries", Some(PROFILE_LABEL)),
    (SVELTOS_CLUSTER, "sveltosclusters", None),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ProfileGoal {
    pub(crate) name: String,
    pub(crate) cluster: Registrant,
    pub(crate) priority: i32,
    /// For a removal: only the Profile is to go.
    pub(crate) leave_release: bool,
}

impl ProfileGoal {
    fn id(&self) -> ObjectRef {
        self.cluster.id(PROFILE, &self.name)
    }
}

pub(crate) struct Sveltos {
    /// The hub, with our own rights.
    hub: Arc<Connection>,
    news: News,
}

impl Sveltos {
    pub(crate) fn new(hub: &Hub) -> Self {
        Self { hub: hub.connection().clone(), news: News::new(hub.client().clone(), WATCHED) }
    }

    /// Ends at the next change to the Profile, its ClusterSummary or its cluster's registration.
    pub(crate) fn news(&self, profile: &ProfileGoal) -> impl Future<Output = ()> + use<> {
        let name = |name: &str| Name { namespace: profile.cluster.namespace.clone(), name: name.into() };
        self.news.about([name(&profile.name), name(&profile.cluster.name)])
    }

    /// The ClusterSummary that Sveltos has made for the Profile and its cluster.
    async fn summary(&self, profile: &ProfileGoal, registration: Option<Kind>) -> Result<Option<Value>, Cause> {
        let summaries =
            self.hub.list(&profile.cluster.id(SUMMARY, ""), &format!("{PROFILE_LABEL}={}", profile.name)).await?;
        let is_for_cluster = |summary: &Value| {
            let by_capi = summary["spec"]["clusterType"] == "Capi";
            summary["spec"]["clusterName"]
                == profile.cluster.name_as(if by_capi { CAPI_CLUSTER } else { SVELTOS_CLUSTER })
                && registration.is_none_or(|kind| by_capi == (kind == CAPI_CLUSTER))
        };
        Ok(summaries.into_iter().find(is_for_cluster))
    }
}

fn is_ours(object: &Value, goal: &Goal) -> bool {
    annotation(object, OWNER_MARK).is_some_and(|mark| goal.answers_for(mark))
}
