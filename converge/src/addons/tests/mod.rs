//! The pure parts together, on a cluster in memory whose tasks succeed at once.

mod plan;
mod rounds;
mod status;

use std::{collections::BTreeMap, sync::Arc};

use outfitter_api::{Cause, ClusterAddon, Component, Phase, Reason, ReleaseRef};
use outfitter_drivers::{ClusterInfo, Resolved, Unresolved};
use outfitter_plan::{Claim, Identity, guard::Guard, revision::resolving};
use serde_json::{Value, from_value, json};

use super::{
    addon::{Addon, Content, Desired, DesiredState, Intent, Leave, Lifecycle},
    decide::{Connectivity, Decision, Write, decide},
    job::{Job, Report, TaskKey, TaskState, TaskStates},
};

fn up() -> Connectivity {
    Connectivity::Up { connection: 0 }
}

/// `helm.releaseName` names the release, and `?` is a name that cannot be rendered. `helm.namespace` stands for its content,
/// which may be `resolving` or `missing`.
fn desired(component: &Component) -> Desired {
    let helm = component.helm.as_ref();
    let name = helm.map(|helm| &helm.release_name).filter(|name| !name.is_empty()).unwrap_or(&component.name).clone();
    let digest = format!("{name} {}", helm.map_or("", |helm| &helm.namespace));
    let content = match helm.map(|helm| helm.namespace.as_str()) {
        Some("resolving") => Err(Unresolved::Waiting(resolving())),
        Some("missing") => Err(Unresolved::Failed(Cause::new(Reason::ChartNotFound, ""))),
        _ => Ok(Content { resolved: Arc::new(Resolved { digest: digest.clone(), ..Resolved::default() }), digest }),
    };
    let state = match name.as_str() {
        _ if !component.install => DesiredState::Absent,
        "?" => DesiredState::Unrendered(Cause::new(Reason::TemplateFailed, "").into()),
        _ => DesiredState::Present(
            Identity::Release(ReleaseRef { name, namespace: "ns".into(), storage_namespace: None }),
            content,
        ),
    };
    Desired { component: component.clone(), state }
}

fn observe(object: &ClusterAddon) -> Addon {
    let bundle = &object.spec.bundle;
    let intent = match object.metadata.is_deleting() {
        true => Intent::Uninstall { policies: bundle.clone().into(), leave: Leave::Nothing },
        false => Intent::Converge(bundle.components.iter().map(desired).collect()),
    };
    let guard = if object.metadata.is_deleting() { Guard::Cluster } else { Guard::Own };
    let (mark, object) = (object.metadata.name.clone(), object.clone());
    Addon {
        object,
        mark,
        reconcile_at: String::new(),
        intent,
        guard,
        lifecycle: Lifecycle::default(),
        charts: Vec::new(),
        occasion: Default::default(),
    }
}

fn release(component: &str, name: &str) -> Value {
    json!([{"name": component, "helm": {"releaseName": name}}])
}

#[derive(Default)]
struct Cluster {
    addons: Vec<ClusterAddon>,
    reports: TaskStates,
    /// Each release that is installed, with its mark.
    releases: BTreeMap<String, String>,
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
            from_value("2030-01-01T00:00:00Z".into()).unwrap();
        self
    }

    fn decide(&self, connectivity: &Connectivity) -> Vec<Decision> {
        decide(&Vec::from_iter(self.addons.iter().map(observe)), &ClusterInfo::default(), connectivity, &self.reports)
    }

    /// One pass. Returns what its tasks did, and checks that each release was recorded first and was ours to touch.
    fn round(&mut self, connectivity: &Connectivity) -> Vec<String> {
        let (decisions, mut done) = (self.decide(connectivity), Vec::new());
        let last = std::mem::take(&mut self.reports);
        for (mut object, decision) in std::mem::take(&mut self.addons).into_iter().zip(decisions) {
            let Write::Status(status, _) = decision.write else { continue };
            object.status = *status;
            for task in decision.tasks {
                let report = match (&task.spec.job, &task.key) {
                    (Job::Await(_, step), _) => {
                        let is_running = last.get(&task.key).is_some_and(|running| *running.spec == task.spec);
                        done.extend((!is_running).then(|| format!("{:?}({})", step.phase, step.component)));
                        Report::Done
                    }
                    (job, TaskKey::Claim(claim @ Claim::Release { name, .. })) => {
                        let mut recorded = object.status.inventory.iter().filter_map(Claim::of_entry);
                        assert!(recorded.any(|recorded| recorded == *claim), "{name} is not recorded");
                        let (before, owner) = (self.releases.remove(name), &task.spec.owner);
                        let is_ours = |mark: &String| *mark == owner.mark || owner.inherited_marks.contains(mark);
                        assert!(before.iter().all(is_ours), "{name} is {before:?}'s");
                        if matches!(job, Job::Apply(_)) {
                            done.extend(before.is_none().then(|| format!("+{name}")));
                            self.releases.insert(name.clone(), owner.mark.clone());
                            Report::Installed { revision: Some(1), version: None, note: None }
                        } else {
                            done.extend(before.map(|_| format!("-{name}")));
                            Report::Done
                        }
                    }
                    (_, key) => panic!("a task for {key:?}"),
                };
                self.reports.insert(
                    task.key,
                    TaskState {
                        spec: task.spec.into(),
                        report: Some(report),
                        has_changed: false,
                        findings: Default::default(),
                    },
                );
            }
            self.addons.push(object);
        }
        done
    }

    /// Runs until nothing changes. Steps of one round are joined by spaces.
    fn settle(&mut self) -> Vec<String> {
        let rounds: Vec<_> = (0..20).map(|_| self.round(&up()).join(" ")).filter(|round| !round.is_empty()).collect();
        let settled = self.addons.clone();
        assert!(self.round(&up()).is_empty() && self.addons == settled, "it does not come to rest");
        rounds
    }

    fn phases(&self) -> Vec<Phase> {
        self.addons.iter().flat_map(|addon| &addon.status.components).map(|component| component.phase).collect()
    }
}
