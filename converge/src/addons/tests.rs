//! The decision, taken round after round as the loop takes it, with tasks that succeed at once.

use outfitter_api::{Cause, ClusterAddon, Component, ManagedCluster, ManagedService, Phase, ReleaseRef};
use serde_json::{Value, from_value, json};

use super::{
    decide::{Addon, Intent, Reach, Verdict, World},
    desire::{Desired, Resolution, Resolved, Things, Want},
    job::{Content, Report},
    observe::departure,
    tasks::Reports,
};
use crate::objects::ObjectsContent;

const DELETED: &str = "2030-01-01T00:00:00Z";

/// The release is named by `helm.releaseName`, and `?` stands for one that cannot be rendered.
fn desire(component: &Component) -> Desired {
    let name = component.helm.as_ref().map_or(&component.name, |helm| &helm.release_name).clone();
    let content =
        Content::Objects(ObjectsContent { objects: Vec::new(), implied_namespace: None, redactor: Default::default() });
    let resolved = Resolved {
        content,
        digest: name.clone(),
        placed_digest: name.clone(),
        circumstances: String::new(),
        version: "1".into(),
    };
    let want = match name.as_str() {
        _ if !component.install => Want::Absent,
        "?" => Want::Unidentified(Cause::new("TemplateFailed", "")),
        _ => {
            let release = Some(ReleaseRef { name, namespace: "ns".into(), storage_namespace: None });
            Want::Present(Things { release, ..Things::default() }, Resolution::Done(resolved.into()))
        }
    };
    Desired { component: component.clone(), want }
}

#[derive(Default)]
struct Cluster {
    addons: Vec<ClusterAddon>,
    reports: Reports,
    /// Each release that is installed, with its mark.
    releases: std::collections::BTreeMap<String, String>,
}

impl Cluster {
    fn set(&mut self, name: &str, priority: i32, components: Value) -> &mut Self {
        let spec = json!({"clusterRef": {"name": "c"}, "priority": priority, "components": components});
        match self.addons.iter_mut().find(|addon| addon.metadata.name == name) {
            Some(addon) => addon.spec = from_value(spec).unwrap(),
            None => self.addons.push(from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()),
        }
        self
    }

    fn delete(&mut self, name: &str) -> &mut Self {
        self.addons.iter_mut().find(|addon| addon.metadata.name == name).unwrap().metadata.deletion_timestamp =
            from_value(DELETED.into()).unwrap();
        self
    }

    /// One pass. Returns what it did to the releases, and checks that each was recorded first and was ours to touch.
    fn round(&mut self, reach: &Reach) -> Vec<String> {
        let observe = |object: ClusterAddon| {
            let intent = match object.metadata.is_deleting() {
                true => departure(&object, None, Some(&cluster(json!({}))), &Ok(false)),
                false => Intent::Converge(object.spec.bundle.components.iter().map(desire).collect()),
            };
            Addon {
                mark: object.metadata.name.clone(),
                object,
                reconcile_at: String::new(),
                intent,
                registrant: Default::default(),
                eks_name: String::new(),
                unguarded: None,
                occasion: Default::default(),
            }
        };
        let addons: Vec<_> = self.addons.drain(..).map(observe).collect();
        let (decisions, mut done) = (World::new(&addons, reach, &self.reports).decide(), Vec::new());
        self.reports.clear();
        for (Addon { mut object, .. }, decision) in addons.into_iter().zip(decisions) {
            let Verdict::Record(status, _) = decision.verdict else { continue };
            object.status = *status;
            for job in decision.jobs {
                let (release, goal) = (job.goal.release.clone().unwrap(), &job.goal);
                assert!(
                    object.status.inventory.iter().any(|entry| entry.release.as_ref() == Some(&release)),
                    "{release} is not recorded"
                );
                let owner = self.releases.remove(&release.name);
                assert!(
                    owner.iter().all(|owner| *owner == goal.mark || goal.inherited_marks.contains(owner)),
                    "{release} is {owner:?}'s"
                );
                let report = if job.content.is_some() {
                    done.extend(owner.is_none().then(|| format!("+{}", release.name)));
                    self.releases.insert(release.name, goal.mark.clone());
                    Report::Installed { revision: Some(1), version: None, note: None }
                } else {
                    done.extend(owner.map(|_| format!("-{}", release.name)));
                    Report::Removed
                };
                self.reports.insert(job.target, (job.goal, report));
            }
            self.addons.push(object);
        }
        done
    }

    /// Runs until nothing changes. Steps of one round are joined by spaces.
    fn settle(&mut self) -> Vec<String> {
        let up = Reach::Up { server: "s".into() };
        let rounds: Vec<_> = (0..20).map(|_| self.round(&up).join(" ")).filter(|round| !round.is_empty()).collect();
        let settled = self.addons.clone();
        assert!(self.round(&up).is_empty() && self.addons == settled, "it does not come to rest");
        rounds
    }

    fn phases(&self) -> Vec<Phase> {
        self.addons.iter().flat_map(|addon| &addon.status.components).map(|component| component.phase).collect()
    }
}

fn cluster(changes: Value) -> ManagedCluster {
    let mut cluster = json!({"metadata": {"name": "c", "labels": {"env": "prod"}}, "spec": {}});
    outfitter_plan::merge(&mut cluster, changes);
    from_value(cluster).unwrap()
}

fn release(component: &str, name: &str) -> Value {
    json!([{"name": component, "helm": {"releaseName": name}}])
}

#[test]
fn independent_components_go_side_by_side_and_leave_in_reverse() {
    let mut cluster = Cluster::default();
    cluster.set("x", 1, json!([{"name": "top", "dependsOn": ["a", "b"]}, {"name": "a"}, {"name": "b"}]));
    assert_eq!(cluster.settle(), ["+a +b", "+top"]);
    assert_eq!(cluster.set("x", 1, json!([])).settle(), ["-top", "-a -b"]);
    assert!(cluster.addons[0].status.inventory.is_empty() && cluster.phases().is_empty());
}

#[test]
fn install_false_removes_just_that_one() {
    let mut cluster = Cluster::default();
    let components = |install| json!([{"name": "a", "install": install}, {"name": "b", "dependsOn": ["a"]}]);
    cluster.set("x", 1, components(true)).settle();
    assert_eq!(cluster.set("x", 1, components(false)).settle(), ["-a"]);
    assert_eq!(cluster.phases(), [Phase::Absent, Phase::Ready]);
}

#[test]
fn what_is_unknown_or_unreachable_changes_nothing() {
    let mut cluster = Cluster::default();
    cluster.set("x", 1, release("a", "r")).settle();
    let before = cluster.addons.clone();
    cluster.reports.clear();
    assert!(cluster.round(&Reach::Probing).is_empty() && cluster.addons == before);

    assert!(cluster.set("x", 1, release("a", "?")).settle().is_empty());
    assert!(cluster.set("x", 1, release("renamed", "?")).settle().is_empty());
    assert!(cluster.delete("x").round(&Reach::Down(Cause::default())).is_empty());
    assert_eq!(cluster.addons[0].status.inventory, before[0].status.inventory);
    assert_eq!(cluster.settle(), ["-r"]);
}

#[test]
fn a_release_passes_along_a_chain_of_holders_even_if_none_gets_to_run() {
    let (mut cluster, down) = (Cluster::default(), Reach::Down(Cause::default()));
    assert_eq!(cluster.set("x", 1, release("a", "r")).settle(), ["+r"]);
    for (next, last) in [("y", "x"), ("z", "y")] {
        cluster.set(next, 1, release("b", "r")).delete(last);
        (0..3).for_each(|_| drop(cluster.round(&down)));
        assert_eq!(cluster.addons.len(), 1);
    }
    assert!(cluster.settle().is_empty());
    assert_eq!((cluster.releases["r"].as_str(), cluster.addons[0].status.inventory[0].inherited_marks.len()), ("z", 0));
    assert_eq!(cluster.delete("z").settle(), ["-r"]);
}

#[test]
fn a_superseded_component_satisfies_its_dependents() {
    let mut cluster = Cluster::default();
    cluster.set("high", 2, json!([{"name": "r"}])).set(
        "low",
        1,
        json!([{"name": "r"}, {"name": "app", "dependsOn": ["r"]}]),
    );
    assert_eq!(cluster.settle(), ["+r", "+app"]);
    assert_eq!(cluster.phases(), [Phase::Ready, Phase::Superseded, Phase::Ready]);
    assert_eq!(cluster.delete("high").delete("low").settle(), ["-app", "-r"]);
}

#[test]
fn a_cycle_across_addons_does_not_hang_their_deletion() {
    let mut cluster = Cluster::default();
    cluster.set("x", 1, json!([{"name": "a"}])).set("y", 1, json!([{"name": "b", "dependsOn": ["x/a"]}])).settle();
    cluster.set("x", 1, json!([{"name": "a", "dependsOn": ["y/b"]}])).settle();
    assert_eq!(cluster.delete("x").delete("y").settle(), ["-a -b"]);
}

#[test]
fn a_deleted_child_uninstalls_only_on_its_services_or_its_clusters_word() {
    let spec = json!({"clusterRef": {"name": "c"}});
    let child: ClusterAddon =
        from_value(json!({"metadata": {"name": "s.c", "deletionTimestamp": DELETED}, "spec": spec})).unwrap();
    let service = |metadata: Value, env: &str| -> ManagedService {
        from_value(json!({"metadata": metadata, "spec": {"clusterSelector": {"matchLabels": {"env": env}}}})).unwrap()
    };
    let (deleted, orphaning) =
        (json!({"deletionTimestamp": DELETED}), json!({"deletionTimestamp": DELETED, "finalizers": ["orphan"]}));
    let (there, going) = (cluster(json!({})), cluster(json!({"metadata": deleted})));
    let left = cluster(json!({"metadata": deleted, "spec": {"deletionPolicy": "Orphan"}}));
    let mut suspended = service(json!({}), "dev");
    suspended.spec.suspend = true;
    for (owner, cluster, namespace_going, expected) in [
        (Some(service(json!({}), "prod")), Some(&there), Ok(false), "abandon"),
        (None, Some(&there), Ok(false), "abandon"),
        (Some(service(orphaning, "prod")), Some(&there), Ok(false), "abandon"),
        (Some(service(deleted.clone(), "prod")), Some(&there), Ok(true), "abandon"),
        (Some(service(deleted.clone(), "prod")), Some(&there), Err(Cause::default()), "hold"),
        (Some(service(deleted, "prod")), Some(&there), Ok(false), "uninstall"),
        (Some(service(json!({}), "dev")), Some(&there), Ok(false), "uninstall"),
        (Some(suspended), Some(&there), Ok(false), "uninstall"),
        (None, Some(&going), Ok(false), "uninstall"),
        (None, Some(&left), Ok(false), "hub only"),
        (Some(service(json!({}), "prod")), None, Ok(false), "hub only"),
    ] {
        let outcome = match departure(&child, owner.as_ref(), cluster, &namespace_going) {
            Intent::Abandon => "abandon",
            Intent::Uninstall { hub_only: false, .. } => "uninstall",
            Intent::Uninstall { hub_only: true, .. } => "hub only",
            _ => "hold",
        };
        assert_eq!(outcome, expected, "{owner:?} {cluster:?} {namespace_going:?}");
    }
}
