//! What lands is what `kustomize build` prints.

use outfitter_lab::{Command, tools};
use outfitter_plan::yaml;

use super::*;

const WEB: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: web, image: 'web:1', envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]}
";
const FILES: &[(&str, &str)] = &[
    ("base/web.yaml", WEB),
    ("base/settings.env", "\u{feff}LEVEL=info\r\n# A comment.\r\n"),
    ("base/app.conf", "on: yes\n"),
    (
        "base/kustomization.yml",
        "resources: [web.yaml]
configMapGenerator: [{name: settings, envs: [settings.env], files: [app.conf, other=./app.conf]}]
secretGenerator: [{name: login, literals: [user=a]}]",
    ),
    ("parts/account/account.yaml", "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: web}"),
    (
        "parts/account/Kustomization",
        "apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [account.yaml]
patches:
- target: {kind: Deployment}
  patch: '- {op: add, path: /spec/template/spec/serviceAccountName, value: web}'",
    ),
    (
        "overlays/small/kustomization.yaml",
        "# Small.\r\nresources:\r\n- ../../base\r\nnamePrefix: small-\r\nimages: [{name: web, newTag: '2.0'}]\r\n",
    ),
    (
        "overlays/large/more.yaml",
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {minReadySeconds: 0, replicas: 3}",
    ),
    (
        "overlays/large/label.yaml",
        "apiVersion: builtin\nkind: LabelTransformer\nmetadata: {name: a}\nlabels: {size: large}\nfieldSpecs: [{path: metadata/labels, create: true}]",
    ),
    (
        "overlays/large/kustomization.yaml",
        "bases: [../../linked]
components: [../../parts/account]
nameSuffix: -large
transformers: [label.yaml]
patches: [{path: more.yaml}]
patchesStrategicMerge:
- |
  apiVersion: v1
  kind: ServiceAccount
  metadata: {name: web, annotations: {a: b}}
configMapGenerator: [{name: settings, behavior: merge, literals: [LEVEL=debug]}]
replacements:
- source: {kind: Deployment, fieldPath: metadata.name}
  targets: [{select: {kind: ServiceAccount}, fieldPaths: [metadata.annotations.a]}]",
    ),
];

#[test]
fn each_overlay_lands_as_kustomize_builds_it_and_clusters_share_a_build() {
    let fleet = Fleet::alone(&[]).of(3);
    let repository = fleet.repository();
    std::os::unix::fs::symlink("base", repository.folder().join("linked")).unwrap();
    repository.commit(FILES);
    let path = "overlays/{{ if eq .Cluster.metadata.labels.ring \"canary\" }}small{{ else }}large{{ end }}";
    let namespace = format!("{}-{{{{ .Cluster.metadata.name }}}}", fleet.namespace);
    fleet.serve(
        json!([with(fleet.in_git(&repository, json!({"path": path})), json!({"manifests": {"namespace": namespace}}))]),
        json!({}),
    );
    fleet.await_ready("msvc/edge");
    assert_eq!(fleet.hub.server.programs.runs("kustomize").len(), 2);

    for (cluster, overlay) in [("c00", "small"), ("c01", "large"), ("c02", "large")] {
        let built =
            Command::isolated(&tools().kustomize, &repository.folder()).args(&format!("build overlays/{overlay}")).ok();
        let kubectl = |verb: &str| WORKLOAD.kubectl(&format!("{verb} -n {}-{cluster} -o json", fleet.namespace));
        let objects = |list: String| {
            let mut all = outfitter_plan::unpack(serde_json::from_str(&list).unwrap());
            all.retain(|object| !["default", "kube-root-ca.crt"].contains(&text(&object["metadata"]["name"])));
            all.sort_by_key(|object| object["kind"].to_string());
            all
        };
        let landed = objects(kubectl("get deployments,configmaps,secrets,serviceaccounts").ok());
        // Applying them again changes nothing, and Outfitter has set no field that they lack.
        let again =
            objects(kubectl("apply --server-side --field-manager=outfitter --dry-run=server -f -").stdin(&built).ok());
        let without_marks = |mut object: Value| {
            let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
            annotations.retain(|key, _| !key.starts_with("outfitter.dev/"));
            (object["metadata"]["annotations"], object["metadata"]["generation"], object["status"]) =
                (annotations.into(), json!(0), json!(0));
            object
        };
        assert_eq!(landed.len(), yaml::documents(built.as_bytes()).unwrap().len());
        assert_eq!(
            Vec::from_iter(landed.into_iter().map(without_marks)),
            Vec::from_iter(again.into_iter().map(without_marks))
        );
    }
}

#[test]
fn five_thousand_objects_of_thirty_megabytes_are_installed_pruned_and_removed() {
    let _busy = crate::CORES.read();
    // The shared cluster would keep them in memory, and the shared hub would be busy.
    let (fleet, cluster) = (Fleet::alone(&[]), outfitter_lab::ControlPlane::workload());
    fleet.add_cluster("large", &cluster.kubeconfig_text());
    let repository = fleet.repository();
    for part in 0..50 {
        let object = |index| map(&format!("object-{part}-{index}"), &"x".repeat(6000));
        repository.write(&format!("part-{part}.yaml"), Vec::from_iter((0..100).map(object)).join("---\n"));
    }
    repository.commit(&[]);
    let count = || {
        let list = cluster.api().get(&format!("/api/v1/namespaces/{}/configmaps?limit=1", fleet.namespace)).ok();
        list["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) + list["items"].as_array().unwrap().len() as u64
    };
    let await_count = |goal: u64| {
        while let Some(now) = Some(count()).filter(|now| *now != goal) {
            until("progress", || count().abs_diff(goal) < now.abs_diff(goal).saturating_sub(500).max(1));
        }
    };
    fleet
        .apply("cad/a", json!({"clusterRef": {"name": "large"}, "components": [fleet.in_git(&repository, json!({}))]}));
    await_count(5000);
    fleet.await_ready("cad/a");
    assert!(fleet.get("cad/a").to_string().len() < 50_000);

    repository.git("rm --quiet part-7.yaml").ok();
    repository.commit(&[]);
    fleet.reconcile_now("cad/a");
    await_count(4900);
    fleet.await_ready("cad/a");
    // A removal needs the inventory alone.
    repository.set_available(false);
    fleet.hub.server.restart();
    fleet.delete("cad/a");
    await_count(0);
    fleet.await_gone("cad/a");
}
