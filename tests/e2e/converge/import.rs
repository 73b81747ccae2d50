//! `outfitter import cluster-stack`.

use std::{fs, process::Command};

use outfitter_lab::{Chart, OciRegistry, Scratch, tools};
use serde_json::json;

use super::{
    cluster_api::SHARED,
    fleet::{WORKLOAD, assert_mentions},
};

const STAGES: &str = "
addonStages:
  AfterControlPlaneInitialized:
    - name: imported
      action: apply
      waitForPostCondition:
        objects: [{key: made, apiVersion: v1, kind: ConfigMap, namespace: kube-system, name: imported}]
        conditions: has(made.data.message)
  BeforeClusterUpgrade: [{name: imported, action: apply}, {name: retired, action: delete}]
  AfterClusterUpgrade: [{name: stray, action: apply}]
";

fn stack() -> Scratch {
    let stack = Scratch::new("stack");
    for name in ["imported", "retired", "stray"] {
        Chart::sample("Umbrella", "v1").write_to(stack.path().join("cluster-addon").join(name));
    }
    stack.write("clusteraddon.yaml", STAGES);
    stack.write(
        "cluster-addon/imported/overwrite.yaml",
        "values: |\n  message: \"{{ .Cluster.spec.topology.version }}\"\n",
    );
    stack
}

/// Returns standard output if it succeeds, and standard error.
fn import(stack: &Scratch, registry: &OciRegistry) -> (Option<String>, String) {
    let mut command = Command::new(crate::binary());
    command.env_clear().env("HOME", stack.path()).env("PATH", tools().helm.parent().unwrap());
    command.args(["import", "cluster-stack", "--name=scs", "--plain-http", "--repository", &registry.url()]);
    let output = command.arg(stack.path()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success().then(|| text(output.stdout)), text(output.stderr))
}

#[test]
fn an_imported_stack_installs_and_a_changed_chart_is_upgraded() {
    let (fleet, stack, registry) = (SHARED.fleet(), stack(), OciRegistry::start());
    fleet.patch("cluster/c", json!({"metadata": {"labels": {"outfitter.dev/cluster-stack": "scs"}}}));
    let apply = || {
        let (service, warnings) = import(&stack, &registry);
        assert_mentions(&warnings, &["\"AfterClusterUpgrade\" is left out", "\"stray\" is left out"]);
        fleet.hub.plane.kubectl(&format!("apply -n {} -f -", fleet.namespace)).stdin(&service.unwrap()).ok();
    };
    let await_map = |name: &str, message: &str| {
        let path = format!("/api/v1/namespaces/kube-system/configmaps/{name}");
        super::fleet::until(name, || WORKLOAD.api().get(&path).json()["data"]["message"] == message);
        fleet.await_ready("msvc/scs");
    };
    apply();
    await_map("imported", "v1.33.0");
    let added = "{apiVersion: v1, kind: ConfigMap, metadata: {name: imported-too}, data: {message: added}}";
    stack.write("cluster-addon/imported/templates/added.yaml", added);
    apply();
    await_map("imported-too", "added");
}

#[test]
fn what_cannot_be_imported_is_named() {
    let (stack, registry) = (stack(), OciRegistry::start());
    let refuses = |parts: &[&str]| {
        let (service, error) = import(&stack, &registry);
        assert_eq!(service, None);
        assert_mentions(&error, parts);
    };
    for (old, new, cause) in [
        ("action: delete", "action: remove", "\"remove\" is neither apply nor delete"),
        ("name: retired", "name: ../retired", "../retired"),
        ("name: retired", "name: missing", "missing/Chart.yaml"),
        ("has(made.data.message)", "made ==", "waitForPostCondition.expression"),
        ("addonStages:", "addonStages: [", "is not YAML"),
    ] {
        stack.write("clusteraddon.yaml", STAGES.replace(old, new));
        refuses(&[cause]);
    }
    stack.write("clusteraddon.yaml", STAGES);
    std::os::unix::fs::symlink(stack.write("private", "key"), stack.path().join("cluster-addon/retired/link")).unwrap();
    refuses(&["retired/link", "is a link"]);
    fs::remove_file(stack.path().join("clusteraddon.yaml")).unwrap();
    refuses(&["cannot read", "clusteraddon.yaml"]);
}
