//! The helm CLI on one cluster and Outfitter on another do the same with the same charts.

use std::collections::BTreeMap;

use outfitter_lab::{ChartRepository, Command, ControlPlane, Outfitter, eventually};
use outfitter_plan::{Manifest, yaml};
use serde_json::{Value, json};

use super::{API, cases::Case, charts, cluster::Cluster, object, register};
use crate::{checks, text, until, with};

/// Fields that a cluster fills in with something of its own.
const OWN_FIELDS: [&str; 12] = [
    "clusterIP",
    "clusterIPs",
    "controller-uid",
    "creationTimestamp",
    "deployment.kubernetes.io/revision",
    "generation",
    "healthCheckNodePort",
    "managedFields",
    "nodePort",
    "resourceVersion",
    "status",
    "uid",
];

#[test]
fn the_labs_awkward_charts_end_up_as_with_helm() {
    let _busy = crate::CORES.read();
    let twins = Twins::start();
    assert_eq!(twins.compare(&Case::all_in(include_str!("awkward.txt"), &twins.repository)), Ok(()));
}

/// `OUTFITTER_MORE_CHARTS` names a folder of others to try in their place, one at a time.
#[test]
fn public_charts_end_up_as_with_helm() {
    let _busy = crate::CORES.read();
    let twins = Twins::start();
    let Some(folder) = std::env::var_os("OUTFITTER_MORE_CHARTS") else {
        let cases = Vec::from_iter(charts::publish(&twins.repository).into_iter().map(Case::of_release));
        return assert_eq!(twins.compare(&cases), Ok(()));
    };
    let outcomes = Case::in_folder(folder.as_ref(), &twins.repository).into_iter().map(|case| {
        let outcome = twins.compare(std::slice::from_ref(&case));
        outfitter_lab::notice(&format!("{}: {outcome:?}", case.name));
        outcome
    });
    assert_eq!(outcomes.filter(Result::is_err).count(), 0);
}

struct Twins {
    outfitter: Outfitter,
    hub: ControlPlane,
    helms: Cluster,
    ours: Cluster,
    repository: ChartRepository,
}

type Objects = BTreeMap<String, Value>;

impl Twins {
    fn start() -> Self {
        let (hub, ours) = (ControlPlane::hub(), Cluster::start());
        let outfitter = Outfitter::start(&hub, crate::binary(), &[]);
        register(&hub, "ours", &ours);
        Self { outfitter, hub, helms: Cluster::start(), ours, repository: ChartRepository::start() }
    }

    /// Fails with the first difference. The releases are removed either way.
    fn compare(&self, cases: &[Case]) -> Result<(), String> {
        let outcome = (0..2).try_for_each(|step| self.deploy(cases, step));
        let manifests = Vec::from_iter(cases.iter().map(|case| record(&self.helms, "get manifest", case)));
        cases.iter().for_each(|case| drop(self.hub.api().delete(&format!("{API}/clusteraddons/{}", case.name))));
        for Case { name, flags, .. } in cases {
            let hooks = if flags.contains("--no-hooks") { "--no-hooks" } else { "" };
            self.helms
                .plane
                .helm(&format!("uninstall {name} -n {name} --ignore-not-found --cascade foreground {hooks}"))
                .run();
        }
        let gone = self.hub.kubectl("wait cad --all --for delete --timeout 90s").run();
        outcome?;
        gone.success.then_some(()).ok_or_else(|| self.hub.kubectl("get cad").ok())?;
        for (case, manifest) in cases.iter().zip(manifests) {
            // No CRD is ever deleted, and helm does not wait for the rest to go.
            let left = |cluster| {
                let all = live(cluster, case, &manifest).into_iter();
                let stays = |(name, object): &(String, Value)| {
                    !name.starts_with("CustomResourceDefinition ") && object["metadata"]["deletionTimestamp"].is_null()
                };
                json!([Vec::from_iter(all.filter(stays).map(|(name, _)| name)), record(cluster, "history", case)])
            };
            same(&format!("what {} leaves", case.name), left(&self.helms), left(&self.ours))?;
        }
        Ok(())
    }

    fn deploy(&self, cases: &[Case], step: usize) -> Result<(), String> {
        for Case { name, steps, switches, .. } in cases {
            let chart = json!({"repository": self.repository.url(), "name": name, "version": steps[step].0});
            let helm = with(json!({"chart": chart, "values": steps[step].1}), switches.clone());
            let spec = json!({"clusterRef": {"name": "ours"}, "components": [{"name": name, "helm": helm}]});
            // By itself kubectl drops a null.
            self.hub.kubectl("apply --server-side -f -").stdin(&object("ClusterAddon", name, spec)).ok();
        }
        for case in cases {
            let run =
                self.helm("upgrade --install --create-namespace --reset-values", case, step).args(&case.flags).run();
            run.success.then_some(()).ok_or(format!("helm itself fails on {}: {}", case.name, run.stderr))?;
        }
        cases.iter().try_for_each(|case| self.await_settled(case))?;
        cases.iter().try_for_each(|case| self.compare_release(case, step))?;

        let (enough, writes) = (checks(&self.outfitter) + cases.len(), self.ours.writes());
        self.hub
            .kubectl(&format!("annotate mcl ours --overwrite outfitter.dev/reconcile-at={}", crate::unique("now")))
            .ok();
        until("a resync", || checks(&self.outfitter) >= enough);
        cases.iter().try_for_each(|case| self.await_settled(case))?;
        same("the writes of a resync", json!([]), json!(self.ours.writes()[writes.len()..]))
    }

    fn helm(&self, verb: &str, Case { name, steps, .. }: &Case, step: usize) -> Command {
        let ((version, values), url) = (&steps[step], self.repository.url());
        let helm =
            self.helms.plane.helm(&format!("{verb} {name} {name} -n {name} --repo {url} --version {version} -f -"));
        helm.stdin(&yaml::to_text(values))
    }

    fn await_settled(&self, Case { name, .. }: &Case) -> Result<(), String> {
        let component = eventually(&format!("{name} to settle"), || {
            let addon = self.hub.api().get(&format!("{API}/clusteraddons/{name}")).ok();
            let (status, component) = (&addon["status"], &addon["status"]["components"][0]);
            let is_settled = status["observedGeneration"] == addon["metadata"]["generation"]
                && ["Ready", "Failed", "Conflict"].iter().any(|phase| component["phase"] == *phase);
            if is_settled { Ok(component.clone()) } else { Err(status.to_string()) }
        });
        (component["reason"] == "Installed").then_some(()).ok_or(component.to_string())
    }

    fn compare_release(&self, case: &Case, step: usize) -> Result<(), String> {
        // What two renderings do not share is up to chance.
        let [first, second] =
            [(); 2].map(|()| json!(rendered(&self.helm("template --skip-schema-validation", case, step).run().stdout)));
        let by_chance =
            Vec::from_iter(json_patch::diff(&first, &second).0.iter().map(|change| change.path().to_string()));
        let state = |cluster: &Cluster| {
            let manifest = record(cluster, "get manifest", case);
            let [mut listed, mut objects] = [rendered(&manifest), live(cluster, case, &manifest)].map(|all| json!(all));
            for path in by_chance.iter().flat_map(|path| [path.clone(), path.replace("/stringData/", "/data/")]) {
                [&mut listed, &mut objects]
                    .into_iter()
                    .filter_map(|all| all.pointer_mut(&path))
                    .for_each(|field| *field = Value::Null);
            }
            strip(&mut objects);
            let history: Vec<Value> = serde_json::from_str(&record(cluster, "history -o json", case)).unwrap();
            json!({
                "objects": objects,
                "manifest": listed,
                "hooks": Vec::from_iter(rendered(&record(cluster, "get hooks", case)).into_keys()).len(),
                "values": record(cluster, "get values -o json", case),
                "history": Vec::from_iter(history.iter().map(|it| [&it["revision"], &it["status"], &it["chart"]])),
            })
        };
        same(&format!("{} at step {}", case.name, step + 1), state(&self.helms), state(&self.ours))
    }
}

/// What helm prints of a release. Nothing if there is none.
fn record(cluster: &Cluster, command: &str, Case { name, .. }: &Case) -> String {
    cluster.plane.helm(&format!("{command} {name} -n {name}")).run().stdout
}

fn by_name(objects: impl IntoIterator<Item = Manifest>) -> Objects {
    objects.into_iter().map(|Manifest { id, body }| (format!("{} {}", id.kind, id.name), body)).collect()
}

fn rendered(manifest: &str) -> Objects {
    by_name(Manifest::rendered(manifest).unwrap().into_iter().flatten())
}

fn live(cluster: &Cluster, case: &Case, manifest: &str) -> Objects {
    let found = cluster.get_objects(&case.name, manifest).args("-o json --ignore-not-found").run().stdout;
    by_name(Manifest::all_in(yaml::documents(found.as_bytes()).unwrap()).unwrap())
}

/// Takes out what is a cluster's own, and the mark by which Outfitter keeps a CRD.
fn strip(value: &mut Value) {
    if value["kind"] == "CustomResourceDefinition"
        && let Some(annotations) = value["metadata"]["annotations"].as_object_mut()
    {
        annotations.remove("helm.sh/resource-policy");
    }
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !OWN_FIELDS.contains(&key.trim_start_matches("batch.kubernetes.io/")));
            fields.values_mut().for_each(strip);
        }
        Value::Array(items) => items.iter_mut().for_each(strip),
        _ => {}
    }
}

fn same(what: &str, helms: Value, ours: Value) -> Result<(), String> {
    let changes = json!(json_patch::diff(&helms, &ours));
    let Some(first) = changes.get(0) else { return Ok(()) };
    Err(format!("{what}: helm has {}, and Outfitter differs by {changes}", json!(helms.pointer(text(&first["path"])))))
}
