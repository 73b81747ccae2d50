//! Today's binary takes over from a release that was stopped in the middle of a rollout.

mod addresses;
mod eks;
mod objects;
mod record;
mod world;

use std::{collections::BTreeSet, path::Path};

use outfitter_lab::{Command, Outfitter, eventually};
use serde_json::{Value, json};

use self::{objects::losses, world::World};
use super::{API, Entries, assert_none, items, read, release_to_record, releases, without, without_nulls, write};
use crate::{text, until};

#[test]
fn a_new_version_keeps_every_object_writes_nothing_that_was_ready_and_finishes_the_rollout() {
    let recording = release_to_record().inspect(|folder| record::record(folder));
    for release in releases() {
        let upgrade = Upgrade::start(&release);
        upgrade.assert_that_checks_write_nothing();
        upgrade.assert_that_each_service_has_a_history();
        upgrade.assert_that_drift_alone_is_corrected();
        let (outcome, file) = (upgrade.approve(), release.join("approved.json"));
        if recording.as_ref() == Some(&release) {
            write(&file, &outcome);
        }
        assert_none("the approvals led to something else than in the release", &differences(&read(&file), &outcome));
    }
}

/// Today's server on a release's data directory, among clusters that hold what the release left there.
struct Upgrade {
    server: Outfitter,
    world: World,
    /// As the release served them.
    stored: Entries,
    eks: Entries,
    /// The clusters' objects just before today's server started.
    restored: Entries,
}

impl Upgrade {
    fn start(release: &Path) -> Self {
        let (world, file) = (World::start(), |name: &str| read(&release.join(name)));
        let (recorded, eks) = (file("clusters.json"), file("eks.json"));
        ["1.0.0", "1.1.0"].iter().for_each(|version| world.publish(version));
        world.sveltos.hold(true);
        objects::restore(&world, &recorded);
        eks::restore(&world.account, &eks);
        let restored = objects::live(&world);
        let portable = restored.iter().map(|(key, object)| (key.clone(), objects::portable(object))).collect();
        assert_none("the clusters are not as recorded", &differences(&recorded, &portable));

        let server = world.install(&["--installation-id", text(&file("installation.json")["id"])]);
        let unpack = Command::isolated("tar".as_ref(), server.data_dir().parent().unwrap());
        unpack.arg("-xzf").arg(release.join("data.tar.gz")).ok();
        server.restart();
        Self { server, world, stored: file("store.json"), eks, restored }
    }

    fn assert_that_checks_write_nothing(&self) {
        let components = self.stored.values().flat_map(|object| items(&object["status"]["components"]));
        let ready = components.filter(|component| component["phase"] == "Ready").count();
        let admin = self.server.direct().with_token("admin");
        until("two checks for each component", || {
            let metrics = admin.get("/metrics").text();
            let checks = metrics.lines().find_map(|line| line.strip_prefix("outfitter_component_checks_total "));
            checks.unwrap().parse::<usize>().unwrap() >= 2 * ready
        });

        assert_none("the clusters have changed", &differences(&self.restored, &objects::live(&self.world)));
        assert_eq!((self.server.helm_runs(), self.world.account.changes()), (vec![], vec![]));
        let expected = self.stored.iter().map(|(key, object)| (key.clone(), lasting(object))).collect();
        await_none("the store to hold all that it held", || differences(&expected, &self.stored_as_in_format_1()));
    }

    /// Without the condition Healthy, and with the last good content back in its service.
    fn stored_as_in_format_1(&self) -> Entries {
        let hub = self.world.hub.api();
        let mut stored = objects::stored(&hub);
        let history = hub.get(&format!("{API}/namespaces/fleet/servicerevisions")).ok();
        for object in stored.values_mut() {
            let name = object["metadata"]["name"].clone();
            if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
                conditions.retain(|condition| condition["type"] != "Healthy");
            }
            if let Some(last_good) = object.pointer_mut("/status/rollout/lastGood") {
                let mut records = items(&history["items"]).iter().map(|record| &record["spec"]);
                let record = records.find(|it| it["service"] == name && it["number"] == last_good["number"]);
                *last_good =
                    record.map_or(Value::Null, |it| json!({"revision": it["revision"], "bundle": it["content"]}));
            }
        }
        stored
    }

    fn assert_that_each_service_has_a_history(&self) {
        let columns = "custom-columns=:.metadata.name,:.spec.cause,:.status.outcome";
        eventually("the first ServiceRevisions", || {
            let table = self.world.hub.kubectl(&format!("get srev -n fleet --no-headers -o {columns}")).ok();
            let rows = Vec::from_iter(table.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" ")));
            let expected = [
                "edge.0001 Found Complete",
                "edge.0002 Found Progressing",
                "retiring.0001 Found Complete",
                "retiring.0002 Edited Progressing",
                "reverted.0001 Found Complete",
                "reverted.0002 Edited Reverted",
            ];
            (rows == expected).then_some(()).ok_or(table)
        });
    }

    /// Shows that each component is checked and knows its things for its own, which no count of checks can.
    fn assert_that_drift_alone_is_corrected(&self) {
        let (world, mut expected) = (&self.world, self.restored.clone());
        for (key, object) in &mut expected {
            let ((api, path), metadata) = (world.locate(key), &object["metadata"]);
            // The source of a copy has a probe too, and no marks.
            if object["data"]["probe"].is_string() && metadata["annotations"].is_object() {
                api.merge(path, &json!({"data": {"probe": "gone"}})).ok();
            } else if metadata["labels"]["outfitter.dev/profile"].is_string() {
                api.delete(path).ok();
            } else {
                continue;
            }
            *object = without(&objects::portable(object), &["metadata.managedFields"]);
        }
        for addon in self.eks.keys().filter(|thing| thing.contains(" addon ")) {
            world.account.set(addon, "configurationValues", "{}".into());
        }
        await_none("the drift to be corrected, and nothing else to change", || {
            let eks = eks::read(&world.account, self.eks.keys().map(String::as_str));
            [differences(&expected, &objects::live(world)), differences(&self.eks, &eks)].concat()
        });
        assert_eq!(self.server.helm_runs(), [""; 0]);
    }

    /// Approves with the release's tokens, and says what that has led to.
    fn approve(&self) -> Entries {
        let (world, before) = (&self.world, objects::live(&self.world));
        let rollout = &self.stored["managedservices/edge"]["status"]["rollout"];
        let removal = &self.stored["managedservices/retiring"]["status"]["heldRemoval"];
        world.sveltos.hold(false);
        for token in [&rollout["token"], &removal["token"]] {
            world.hub.run(crate::binary(), &format!("approve -n fleet --token {}", text(token))).ok();
        }
        await_status(world, "managedservices/edge", "the end of its rollout", |status| {
            status["rollout"]["phase"] == "Complete" && reason(status) == "Converged"
        });
        await_reason(world, "managedservices/retiring", "Converged");

        let (stored, after) = (objects::stored(&world.hub.api()), objects::live(world));
        for addon in ["clusteraddons/edge.canary", "clusteraddons/edge.prod"] {
            assert_eq!(stored[addon]["spec"]["revision"]["id"], rollout["revision"]["id"], "{addon}");
        }
        let mut runs = self.server.helm_runs();
        runs.retain(|run| !run.starts_with("template "));
        runs.iter_mut().for_each(|run| *run = run.split(' ').take(2).collect::<Vec<_>>().join(" "));
        runs.sort();
        let mut outcome = Entries::from([("helm".into(), json!(runs))]);
        let addons = stored.iter().filter(|(key, _)| key.starts_with("clusteraddons/"));
        outcome.extend(addons.map(|(key, addon)| (key.clone(), digests(addon))));
        // A ClusterSummary is Sveltos' to write.
        for key in before.keys().chain(after.keys()).filter(|key| !key.contains("/clustersummaries/")) {
            if before.get(key) != after.get(key) {
                outcome.insert(key.clone(), after.get(key).map_or("deleted".into(), marks_and_content));
            }
        }
        outcome
    }
}

/// A cluster's version and an EKS cluster's CA are of this run, and one of EKS is unreachable until its new CA is known, which
/// its ClusterAddons show.
fn follows_the_lab(object: &Value) -> bool {
    let is_on_eks = items(&object["status"]["inventory"]).iter().any(|entry| entry["eksAddon"].is_string());
    object["kind"] == "ManagedCluster" || is_on_eks
}

/// The messages of a hold and of a revert are today's.
fn is_told_anew(object: &Value) -> bool {
    object["status"]["heldRemoval"].is_object() || reason(&object["status"]) == "RolloutReverted"
}

/// A status gains fields, so it is written.
fn lasting(object: &Value) -> Value {
    let mut object = without(
        object,
        &["metadata.resourceVersion", "status.kubernetesVersion", "status.eks.certificateAuthorityData"],
    );
    let advice = if is_told_anew(&object) { "message" } else { "" };
    let since = if follows_the_lab(&object) { "lastTransitionTime" } else { "" };
    for list in ["/metadata/managedFields", "/status/conditions"] {
        let list = object.pointer_mut(list).unwrap();
        let written = if list[0]["manager"].is_string() { "time" } else { since };
        *list = items(list).iter().map(|item| without(item, &[written, advice])).collect();
    }
    object
}

fn digests(addon: &Value) -> Value {
    let components = items(&addon["status"]["components"]).iter();
    let components: Value = components.map(|it| (text(&it["name"]), json!([it["phase"], it["digest"]]))).collect();
    json!({"revision": addon["spec"]["revision"]["id"], "run": addon["status"]["run"]["digest"], "components": components})
}

/// What a write of Outfitter's decides, and no time.
fn marks_and_content(object: &Value) -> Value {
    let (labels, annotations) = (&object["metadata"]["labels"], &object["metadata"]["annotations"]);
    let mark = |name: &str| labels.get(name).unwrap_or(&annotations[name]);
    without_nulls(json!({
        "owner": mark("outfitter.dev/owner"),
        "digest": mark("outfitter.dev/digest"),
        "status": labels["status"],
        "data": object.get("data").filter(|_| labels["owner"] != "helm"),
        "replicas": object["spec"]["replicas"],
        "helmCharts": object["spec"]["helmCharts"].get(0).map(|it| [&it["repositoryName"], &it["valuesFrom"][0]["name"]]),
    }))
}

/// Both must have the same keys, and `new` every value of `old`.
fn differences(old: &Entries, new: &Entries) -> Vec<String> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let compare = |key: &String| match (old.get(key), new.get(key)) {
        (Some(old), Some(new)) => losses(key, old, new),
        (Some(_), None) => vec![format!("{key} is missing")],
        (None, _) => vec![format!("{key} is not expected")],
    };
    keys.into_iter().flat_map(compare).collect()
}

#[track_caller]
fn await_none(what: &str, findings: impl Fn() -> Vec<String>) {
    eventually(what, || Some(findings().join("\n")).filter(|found| !found.is_empty()).map_or(Ok(()), Err));
}

/// The reason of the condition Ready.
fn reason(status: &Value) -> &Value {
    let ready = items(&status["conditions"]).iter().find(|condition| condition["type"] == "Ready");
    ready.map_or(&Value::Null, |ready| &ready["reason"])
}

/// Waits until the status speaks of the current generation and `holds`.
fn await_status(world: &World, object: &str, what: &str, holds: impl Fn(&Value) -> bool) {
    eventually(&format!("{object} to show {what}"), || {
        let found = world.hub.api().get(&format!("{API}/namespaces/fleet/{object}")).ok();
        let is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"];
        (is_current && holds(&found["status"])).then_some(()).ok_or_else(|| found["status"].to_string())
    });
}

fn await_reason(world: &World, object: &str, expected: &str) {
    await_status(world, object, expected, |status| reason(status) == expected);
}
