//! `outfitter import flux`. `converge::migration` has the takeover.

use super::*;

const SYNC: &str = "apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {url: 'https://git.invalid/fleet.git', ref: {branch: live}, secretRef: {name: flux-system}, interval: 2m}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {path: ./clusters/CLUSTER, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: helm-controller, namespace: flux-system, labels: {app.kubernetes.io/part-of: flux}}";
const CLUSTER: &str = "apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: base, namespace: flux-system}
spec: {path: ./base, wait: true, sourceRef: {kind: GitRepository, name: flux-system}, serviceAccountName: tenant}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: flux-system}
spec:
  path: ./apps
  prune: true
  targetNamespace: apps
  dependsOn: [{name: base}]
  sourceRef: {kind: GitRepository, name: flux-system}
  decryption: {provider: sops, secretRef: {name: age}}
  postBuild: {substitute: {ENV: CLUSTER}, substituteFrom: [{kind: ConfigMap, name: settings}, {kind: Secret, name: tokens}]}";
const BASE: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: flux-system}
data: {VERSION: 2.x}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: flux-system}
spec: {url: 'https://charts.invalid/'}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: cni, namespace: flux-system}
spec: {url: 'oci://registry.invalid/charts/cni', ref: {tag: 1.2.3_b}, verify: {provider: cosign, matchOIDCIdentity: [{issuer: a}]}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: cni, namespace: flux-system}
spec:
  targetNamespace: kube-system
  chartRef: {kind: OCIRepository, name: cni}
  upgrade: {crds: CreateReplace, remediation: {retries: 3}}
  driftDetection: {mode: enabled, ignore: [{paths: [/spec/replicas], target: {kind: Deployment}}]}
  values: {gone: null, script: '${HOME}'}
---
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata: {name: chat, namespace: flux-system}";
const APPS: &str = "apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  dependsOn: [{name: cni, namespace: flux-system}]
  chart: {spec: {chart: web, version: '${VERSION}', sourceRef: {kind: HelmRepository, name: charts, namespace: flux-system}}}
  valuesFrom: [{kind: ConfigMap, name: defaults}, {kind: Secret, name: db, valuesKey: password, targetPath: db.password}]
  values: {token: '${TOKEN}', size: 2}
  postRenderers: [{kustomize: {images: [{name: a, newTag: b}]}}]
  test: {enable: true}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: stored}
spec: {chart: {spec: {chart: a, sourceRef: {kind: Bucket, name: absent}}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: defaults}
data: {values.yaml: '{size: 1, color: red}'}";

#[test]
fn each_kustomization_becomes_a_service_and_nothing_is_dropped_in_silence() {
    let folder = Folder::with(&[
        ("base/all.yaml", BASE),
        ("apps/all.yaml", APPS),
        ("unused/a.yaml", &APPS.replace("name: web}", "name: unused}")),
    ]);
    for name in ["prod", "test"] {
        folder.home.write(&format!("fleet/clusters/{name}/flux-system/sync.yaml"), SYNC.replace("CLUSTER", name));
        folder.home.write(
            &format!("fleet/clusters/{name}/all.yaml"),
            format!("\u{feff}{}", CLUSTER.replace("CLUSTER", name).replace('\n', "\r\n")),
        );
    }
    let all = folder.outfitter("import flux fleet").run();
    assert_eq!(
        names(&all.stdout),
        ["prod-base", "prod-settings", "prod-apps", "test-base", "test-settings", "test-apps"],
        "{}",
        all.stderr
    );
    assert_mentions(
        &all.stderr,
        &[
            "HelmReleases: 4 of 6 carried over",
            "Kustomizations: 6 of 6 carried over",
            "HelmRelease unused in unused/a.yaml",
        ],
    );

    std::fs::create_dir(folder.home.path().join("fleet/.git")).unwrap();
    let output = folder.outfitter("import flux fleet/clusters/prod").ok();
    let [base, settings, apps] = &documents(&output)[..] else { panic!("{output}") };
    assert_mentions(
        &output,
        &[
            "# HelmRelease apps/stored: NOT CARRIED OVER: its Bucket apps/absent is not in the repository",
            "# Kustomization flux-system/base: spec.serviceAccountName is left out",
            "# OCIRepository flux-system/cni: its signature will NOT be verified",
            "# Alert flux-system/chat: it is left out",
            "copy the Secret apps/db to the hub, as apps-db",
            "copy the Secret flux-system/tokens to the hub, as tokens",
        ],
    );
    assert_eq!((&settings["data"], &base["spec"]["deletionPolicy"]), (&json!({"VERSION": "2.x"}), &json!("Orphan")));
    assert_eq!(base["spec"]["clusterSelector"], json!({"matchLabels": {"outfitter.dev/imported-from": "prod"}}));
    let cni = json!({
        "chart": {"repository": "oci://registry.invalid/charts", "name": "cni", "version": "1.2.3+b"},
        "releaseName": "kube-system-cni", "namespace": "kube-system", "storageNamespace": "flux-system", "onFailure": "Rollback",
        "values": {"gone": null, "script": "${HOME}"},
    });
    let drift = json!({"ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]});
    assert_eq!(
        base["spec"]["components"][1],
        json!({"name": "cni", "adopt": "IfIdentical", "dependsOn": ["objects"], "drift": drift, "helm": cni})
    );

    let [objects, web] = &apps["spec"]["components"].as_array().unwrap()[..] else { panic!("{apps}") };
    let variables = json!({"substitute": {"ENV": "prod"}, "substituteFrom": [{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "tokens"}]});
    let source = json!({"git": {"url": URL, "branch": "live"}, "path": "apps", "secretRef": {"name": "flux-system"}, "interval": "2m"});
    assert_eq!(
        objects["manifests"],
        with(
            variables.clone(),
            json!({"source": source, "kustomize": {"namespace": "apps"}, "decrypt": {"secretRef": {"name": "age"}}})
        )
    );
    assert_eq!(
        [&objects["dependsOn"], &web["dependsOn"]],
        [&json!(["base/cni", "base/objects"]), &json!(["base/cni", "objects"])]
    );
    let helm = json!({
        "chart": {"repository": "https://charts.invalid", "name": "web", "version": "2.x"}, "releaseName": "web", "namespace": "apps", "crds": "Create", "test": true,
        "values": {"token": "${TOKEN}", "size": 2, "color": "red"},
        "valuesFrom": [{"kind": "Secret", "name": "apps-db", "key": "password", "targetPath": "db.password"}],
    });
    assert_eq!((&web["helm"], &web["images"]), (&with(helm, variables), &json!([{"name": "a", "newTag": "b"}])));
    assert_eq!(
        names(&folder.render(&[service(json!([base["spec"]["components"][0]]))], "--cluster c").ok()),
        ["settings"]
    );
    assert_mentions(&folder.outfitter("import flux fleet/.git").fails(), &["nothing to import"]);
}

#[test]
fn a_registry_of_a_cloud_keeps_its_login_by_identity() {
    const ECR: &str = "111122223333.dkr.ecr.eu-west-1.amazonaws.com";
    for (host, provider, note) in [
        (ECR, json!("AWS"), "its login takes the server's cloud identity"),
        ("registry.invalid", Value::Null, "its login by aws is left out"),
    ] {
        let base = BASE.replace("url: 'oci://registry.invalid", &format!("provider: aws, url: 'oci://{host}"));
        let cluster = format!("{}\n---\n{base}", SYNC.replace("CLUSTER", "prod"));
        let folder = Folder::with(&[("clusters/prod/flux-system/sync.yaml", &cluster)]);
        let output = folder.outfitter("import flux fleet").ok();
        assert_mentions(&output, &[note]);
        let services = documents(&output);
        let components = services.iter().filter_map(|service| service["spec"]["components"].as_array()).flatten();
        let charts = Vec::from_iter(components.filter_map(|component| component["helm"].get("chart")));
        assert_eq!(Vec::from_iter(charts.iter().map(|chart| &chart["provider"])), [&provider], "{output}");
    }
}
