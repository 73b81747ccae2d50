//! The shipped manifests as they are. The lab applies them for every other test too, with another Service.

use serde_json::{Value, json};

use super::hub::*;
use crate::in_repository;

#[test]
fn they_pass_strict_validation_and_the_restricted_pod_security_level() {
    let plane = &Hub::shared().plane;
    let try_pod = |spec: &Value| {
        plane.api().post(
            "/api/v1/namespaces/outfitter-system/pods?dryRun=All",
            &json!({"metadata": {"name": "p"}, "spec": spec}),
        )
    };
    for (source, path) in [("-k", "manifests"), ("-k", "manifests/etcd"), ("-f", "manifests/restore-pod.yaml")] {
        let kubectl = |verb: &str| plane.kubectl(&format!("{verb} -o yaml {source}")).arg(in_repository(path)).ok();
        kubectl("apply --server-side --force-conflicts --dry-run=server --validate=strict --warnings-as-errors");
        let objects = outfitter_plan::yaml::documents(kubectl("create --dry-run=client").as_bytes()).unwrap();
        let pod =
            objects.iter().find_map(|object| object.pointer("/spec/template/spec")).unwrap_or(&objects[0]["spec"]);
        try_pod(pod).ok();
        refused(try_pod(&with(pod.clone(), json!({"securityContext": {"runAsUser": 0}}))), 403, "restricted");

        // The command gets past its flags, and fails only for not being in that pod.
        let container = &pod["containers"][0];
        let arguments: Vec<_> = items(&container["args"]).iter().map(text).collect();
        let failure =
            plane.run(crate::binary(), &arguments.join(" ").replace("$(ETCD_SERVERS)", "https://127.0.0.1:1")).run();
        assert_eq!(failure.code, Some(1), "{failure:?}");
        assert_eq!(container["image"], format!("outfitter:{}", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn the_image_pins_the_programs_that_are_tested() {
    let [dockerfile, pins] = ["Dockerfile", "tests/lab/pins/conda-x86_64.txt"]
        .map(|file| std::fs::read_to_string(in_repository(file)).unwrap());
    for (argument, package) in [("ARG HELM_VERSION=", "kubernetes-helm"), ("ARG KUSTOMIZE_VERSION=", "kustomize")] {
        let pinned = dockerfile.lines().find_map(|line| line.strip_prefix(argument)).unwrap();
        contains(&pins, &format!("/{package}-{pinned}-"));
    }
}
