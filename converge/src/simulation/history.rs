//! An operator who does things at random, among outages, restarts and disasters, and then puts everything right.

use std::{sync::Arc, time::Duration};

use outfitter_api::{
    APPROVE_KEEP, APPROVE_REMOVAL, APPROVE_RESTORE, APPROVE_WAVE, Clearance, HeldRemoval, ManagedCluster,
    ManagedService, ManagedServiceSpec, Metadata, Object, RECONCILE_AT, Readiness, RolloutPhase, Spec,
};
use outfitter_plan::restore::Restorable;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, from_value, json};
use tokio::{
    task::{JoinHandle, spawn_local},
    time::sleep,
};

use super::{
    driver::FakeDriver,
    hub::{Api, NAMESPACE, Objects, SERVICE},
    rules::{DELETION_LIMIT, REMOVAL_LIMIT, Rules},
    world::{Tally, World, index_of},
};
use crate::memory::MemoryStore;

const ACTIONS: usize = 12;

pub(super) struct History {
    random: StdRng,
    is_guarded: bool,
    world: Arc<Mutex<World>>,
    rules: Arc<Mutex<Rules>>,
    api: Api,
    process: Option<JoinHandle<()>>,
    /// The service as it is in Git.
    spec: Value,
    /// Counts edits, stores and renames.
    serial: u64,
    backup: Option<Objects>,
}

fn metadata(name: &str) -> Metadata {
    Metadata { name: name.into(), namespace: NAMESPACE.into(), ..Metadata::default() }
}

fn restored<S: Spec>(objects: Vec<Object<S>>, nonce: &str) -> Vec<Object<S>>
where
    Object<S>: Restorable,
{
    let restore = |object: Object<S>| {
        let mut value = json!(object);
        json_patch::merge(&mut value, &object.restoration(nonce));
        from_value(value).unwrap()
    };
    objects.into_iter().map(restore).collect()
}

impl History {
    pub(super) fn new(seed: u64, is_guarded: bool) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let (concurrency, max_failures) =
            (*[None, Some(1), Some(2)].choose(&mut random).unwrap(), random.random_range(0..2));
        let canary = json!({"name": "canary", "selector": {"matchLabels": {"ring": "0"}}, "soak": (["0s", "20s"].choose(&mut random))});
        let second = json!({"name": "second", "selector": {"matchLabels": {"ring": "1"}}, "manual": true});
        let waves = &[canary, second][..random.random_range(0..3)];
        let on_failure = ["Halt", "Revert"].choose(&mut random);
        let policy =
            json!({"maxConcurrent": concurrency, "maxFailures": max_failures, "waves": waves, "onFailure": on_failure});
        let (rollout, blast_radius) = if random.random_ratio(1, 3) {
            (Value::Null, 3)
        } else {
            (policy, concurrency.unwrap_or(3) + max_failures)
        };
        let mut spec = json!({"clusterSelector": {"matchLabels": {"env": "prod"}}, "removalLimit": REMOVAL_LIMIT, "rollout": rollout});
        if !is_guarded {
            (spec["removalLimit"], spec["rollout"]) = (99.into(), json!({"maxConcurrent": "100%"}));
        }
        let (api, world) = (Api::new(Objects::default(), 0), World::new(random.random_range(3..7)));
        let rules = Arc::new(Rules::new(api.clone(), blast_radius).into());
        Self {
            random,
            is_guarded,
            world: Arc::new(world.into()),
            rules,
            api,
            process: None,
            spec,
            serial: 0,
            backup: None,
        }
    }

    pub(super) async fn run(mut self) -> Result<Tally, String> {
        let count = self.world.lock().clusters.len();
        (0..count).for_each(|index| self.add_cluster(&format!("c{index}"), &json!({"release": "r"}), "prod"));
        self.edit(&["a"], json!({"workload": "w", "claim": "data"}));
        self.restart().await;
        self.converge().await;
        for _ in 0..ACTIONS {
            self.rules.lock().look();
            let action = self.act().await;
            self.world.lock().note(action);
            self.rules.lock().look();
            let milliseconds = [0, 0, 300, 900, 1600, 3000, 8000, 8000, 30_000, 30_000, 70_000];
            let pause =
                if self.random.random_ratio(1, 60) { 700_000 } else { *milliseconds.choose(&mut self.random).unwrap() };
            sleep(Duration::from_millis(pause)).await;
        }
        self.world.lock().note("the faults stop");
        self.mend();
        self.converge().await;
        let world = &mut *self.world.lock();
        match world.violations.first() {
            Some(first) => Err(format!("{first}\n{}\n{}", self.spec["rollout"], world.log.join("\n"))),
            None => Ok(std::mem::take(&mut world.tally)),
        }
    }

    async fn act(&mut self) -> String {
        let (clusters, values) = (self.api.clusters().all(), self.values());
        let name = clusters.choose(&mut self.random).map_or("c0".into(), |cluster| cluster.metadata.name.clone());
        let (index, choice) = (index_of(&name), self.random.random_range(0..100));
        let with = |change: Value| {
            let mut values = values.clone();
            json_patch::merge(&mut values, &change);
            values
        };
        if choice < 72 {
            self.rules.lock().is_as_restored = false;
        }
        match choice {
            0..6 => self.edit(&["a"], values),
            6..9 => self.edit(&["a", "b"], values),
            9..12 => self.edit(&[], values),
            12..21 => self.edit(&["a"], with(json!({"breaks": true}))),
            21..24 => self.edit(&["a"], with(json!({"workload": format!("w{}", self.serial)}))),
            24..27 => self.edit(&["a"], with(json!({"claim": values["claim"].is_null().then_some("data")}))),
            27..33 => {
                let env = if self.spec["clusterSelector"]["matchLabels"]["env"] == "prod" { "prdo" } else { "prod" };
                self.spec["clusterSelector"]["matchLabels"]["env"] = env.into();
                self.apply();
                format!("select {env}")
            }
            33..35 => {
                self.api.services().edit(SERVICE, None, MemoryStore::mark_deleted);
                self.rules.lock().forget_failures();
                "delete the service".into()
            }
            35..41 => self.change_cluster(&name, "relabel", |cluster| {
                let env = if cluster.metadata.labels["env"] == "prod" { "dev" } else { "prod" };
                cluster.metadata.labels.insert("env".into(), env.into());
            }),
            41..45 => {
                let release = format!("q{}x", self.serial);
                self.serial += 1;
                self.change_cluster(&name, "rename the releases of", |cluster| {
                    _ = cluster.spec.vars.insert("release".into(), release.into())
                })
            }
            45..49 => self.change_cluster(&name, "break or mend the template of", |cluster| {
                let vars = &mut cluster.spec.vars;
                let (from, to) =
                    if vars.contains_key("release") { ("release", "misspelt") } else { ("misspelt", "release") };
                let value = vars.remove(from).unwrap();
                vars.insert(to.into(), value);
            }),
            49..52 => self.change_cluster(&name, "delete", MemoryStore::mark_deleted),
            52..54 => {
                clusters
                    .iter()
                    .for_each(|cluster| _ = self.change_cluster(&cluster.metadata.name, "", MemoryStore::mark_deleted));
                "delete every cluster".into()
            }
            54..58 => {
                self.serial += 1;
                let old = clusters.iter().find(|cluster| cluster.metadata.name == name);
                let (vars, env) = old.map_or((json!({"release": "r"}), "prod"), |old| {
                    (json!(old.spec.vars), &old.metadata.labels["env"])
                });
                self.add_cluster(&format!("c{index}-{}", self.serial), &vars, env);
                self.change_cluster(&name, "rename", MemoryStore::mark_deleted)
            }
            58..68 => self.answer(APPROVE_REMOVAL),
            68..72 => self.answer(APPROVE_KEEP),
            72..82 => {
                self.world.lock().clusters[index].has_outage ^= true;
                format!("the outage of cluster {index} begins or ends")
            }
            82..89 => self.restart().await,
            89..91 => self.lose_store().await,
            91.. if let Some(backup) = self.backup.take() => self.restore(backup).await,
            _ => {
                self.backup = Some(self.api.objects());
                "back up".into()
            }
        }
    }

    fn values(&self) -> Value {
        let mut values = self.spec["components"][0]["helm"]["values"].clone();
        json_patch::merge(&mut values, &json!({"breaks": null}));
        values
    }

    fn edit(&mut self, components: &[&str], mut values: Value) -> String {
        self.serial += 1;
        values["version"] = self.serial.into();
        let component = |name: &str, install| {
            let helm = json!({"releaseName": format!("{{{{ .Cluster.spec.vars.release }}}}-{name}"), "namespace": "n", "values": values});
            json!({"name": name, "install": install, "adopt": "Always", "helm": helm})
        };
        let listed = components.iter().map(|name| component(name, true));
        self.spec["components"] = listed.chain(components.is_empty().then(|| component("a", false))).collect();
        self.apply();
        format!("edit {components:?} {values}")
    }

    fn apply(&mut self) {
        let spec: ManagedServiceSpec = from_value(self.spec.clone()).unwrap();
        let mut is_reselected = true;
        let edited = self.api.services().edit(SERVICE, None, |service| {
            is_reselected = service.spec.cluster_selector != spec.cluster_selector;
            service.spec = spec.clone();
        });
        if edited.is_none() {
            self.api.services().add(ManagedService { metadata: metadata(SERVICE), spec, status: Default::default() });
        }
        if is_reselected {
            self.rules.lock().forget_failures();
        }
    }

    fn add_cluster(&self, name: &str, vars: &Value, env: &str) {
        let labels = [("env".into(), env.into()), ("ring".into(), (index_of(name) % 3).to_string())].into();
        let spec = from_value(json!({"vars": vars, "kubeconfig": {"secretRef": {"name": name}}})).unwrap();
        self.api.clusters().add(ManagedCluster {
            metadata: Metadata { labels, ..metadata(name) },
            spec,
            status: Default::default(),
        });
    }

    /// Taking a failed cluster out of the service lets the rollout go on.
    fn change_cluster(&self, name: &str, verb: &str, change: impl FnOnce(&mut ManagedCluster)) -> String {
        self.api.clusters().edit(name, None, change);
        self.rules.lock().forget_failures();
        format!("{verb} {name}")
    }

    /// Answers all that is held, as `outfitter approve` does.
    fn answer(&self, annotation: &str) -> String {
        let (Objects { services, clusters, .. }, mut answered) = (self.api.objects(), Vec::new());
        let mut answers = |held: Option<&HeldRemoval>| {
            let held = held?;
            answered.push(format!("{:?} {:?}", held.why, held.clusters));
            let (clearance, event) =
                if annotation == APPROVE_KEEP { (Clearance::Keep, "kept") } else { (Clearance::Remove, "approved") };
            self.world.lock().count(event);
            self.rules.lock().answer(held, clearance);
            Some((annotation, held.token.clone()))
        };
        for ManagedService { status, .. } in services {
            let others = [
                status.rollout.map(|rollout| (APPROVE_WAVE, rollout.progress.token)),
                status.restored.map(|restored| (APPROVE_RESTORE, restored.token)),
            ];
            let others =
                others.into_iter().flatten().filter(|(_, token)| !token.is_empty() && annotation != APPROVE_KEEP);
            for (key, token) in others.chain(answers(status.held_removal.as_ref())) {
                if key == APPROVE_RESTORE {
                    self.rules.lock().approve_restore();
                }
                self.api.services().edit(SERVICE, None, |service| service.metadata.set_annotation(key, &token));
            }
        }
        for cluster in clusters {
            if let Some((key, token)) = answers(cluster.status.held_removal.as_ref()) {
                self.change_cluster(&cluster.metadata.name, "", |cluster| cluster.metadata.set_annotation(key, &token));
            }
        }
        format!("{annotation} {answered:?}")
    }

    async fn stop(&mut self) {
        if let Some(process) = self.process.take() {
            process.abort();
            assert!(process.await.unwrap_err().is_cancelled());
            // Its tasks end as the runtime comes to them.
            sleep(Duration::from_millis(1)).await;
        }
    }

    async fn restart(&mut self) -> String {
        self.stop().await;
        let driver = Arc::new(FakeDriver { world: self.world.clone(), rules: self.rules.clone() });
        let (api, rules) = (self.api.clone(), self.rules.clone());
        let lead = api.lead(&self.world, driver, if self.is_guarded { DELETION_LIMIT } else { 99 });
        self.process = Some(spawn_local(async move {
            tokio::join!(api.when_an_inventory_grows(|| rules.lock().look()), lead);
        }));
        "restart".into()
    }

    async fn replace_store(&mut self, objects: Objects) {
        self.stop().await;
        self.serial += 1;
        self.api = Api::new(objects, self.serial << 32);
        self.rules.lock().replace_store(self.api.clone());
        self.restart().await;
    }

    async fn lose_store(&mut self) -> String {
        let clusters = self.api.clusters().all();
        self.replace_store(Objects::default()).await;
        for cluster in clusters.iter().filter(|cluster| !cluster.metadata.is_deleting()) {
            self.add_cluster(&cluster.metadata.name, &json!(cluster.spec.vars), &cluster.metadata.labels["env"]);
        }
        self.apply();
        "lose the store, and apply everything again".into()
    }

    async fn restore(&mut self, Objects { services, clusters, addons, revisions }: Objects) -> String {
        let nonce = &self.serial.to_string();
        let objects = Objects {
            services: restored(services, nonce),
            clusters: restored(clusters, nonce),
            addons: restored(addons, nonce),
            revisions,
        };
        self.replace_store(objects).await;
        self.rules.lock().is_as_restored = true;
        self.world.lock().count("restored");
        "restore".into()
    }

    fn mend(&mut self) {
        self.rules.lock().is_as_restored = false;
        self.world.lock().clusters.iter_mut().for_each(|cluster| cluster.has_outage = false);
        self.spec["clusterSelector"]["matchLabels"]["env"] = "prod".into();
        self.edit(&["a"], self.values());
        let mut seen = Vec::new();
        for cluster in self.api.clusters().all().iter().filter(|cluster| !cluster.metadata.is_deleting()) {
            let index = index_of(&cluster.metadata.name);
            self.change_cluster(&cluster.metadata.name, "", |cluster| {
                let release = cluster.spec.vars.remove("misspelt");
                cluster.spec.vars.extend(release.map(|release| ("release".into(), release)));
                if seen.contains(&index) {
                    MemoryStore::mark_deleted(cluster);
                }
            });
            seen.push(index);
        }
    }

    /// Approves whatever asks, tries again what was reverted, and repairs by hand what is cut off.
    async fn converge(&mut self) {
        for round in 1..60 {
            self.rules.lock().look();
            self.apply();
            self.answer(APPROVE_REMOVAL);
            self.api.services().edit(SERVICE, None, |service| {
                if service
                    .status
                    .rollout
                    .as_ref()
                    .is_some_and(|rollout| rollout.progress.phase == RolloutPhase::Reverted)
                {
                    service.metadata.set_annotation(RECONCILE_AT, &format!("{} {round}", self.serial));
                }
            });
            for release in self
                .world
                .lock()
                .clusters
                .iter_mut()
                .flat_map(|cluster| cluster.releases.values_mut())
                .filter(|release| release.breaks)
            {
                (release.breaks, release.digest) = (false, "repaired by hand".into());
            }
            sleep(Duration::from_secs(3 * round)).await;
            if self.has_converged() {
                return;
            }
        }
        let Objects { services, clusters, addons, .. } = self.api.objects();
        let conditions = clusters.iter().map(|cluster| (&cluster.metadata.name, cluster.status.conditions.latest()));
        let conditions =
            conditions.chain(addons.iter().map(|addon| (&addon.metadata.name, addon.status.conditions.latest())));
        let conditions = conditions
            .chain(services.iter().map(|service| (&service.metadata.name, service.status.conditions.latest())));
        self.world
            .lock()
            .violate(format!("it does not converge: {:#?}", Vec::from_iter(conditions.map(|it| format!("{it:?}")))));
    }

    fn has_converged(&self) -> bool {
        let (Objects { services, clusters, addons, .. }, world) = (self.api.objects(), self.world.lock());
        let is_ready = |service: &ManagedService| {
            matches!(service.status.conditions.readiness(service.metadata.generation), Some((Readiness::Ready, _)))
        };
        let selected = clusters.iter().filter(|cluster| cluster.metadata.labels["env"] == "prod");
        let has_release = |cluster: &ManagedCluster| {
            let digest = format!("{}-a {}", cluster.spec.vars["release"].as_str().unwrap(), self.values()["version"]);
            world.clusters[index_of(&cluster.metadata.name)].releases.values().any(|release| release.digest == digest)
        };
        services.first().is_some_and(is_ready)
            && clusters.iter().all(|cluster| !cluster.metadata.is_deleting())
            && addons.iter().all(|addon| addon.is_ready() && addon.status.inventory.len() == 1)
            && addons.len() == selected.clone().count()
            && selected.into_iter().all(has_release)
    }
}
