//! `outfitter import argocd`.

use outfitter_lab::{Chart, ChartRepository};

use super::*;

const APPLICATIONS: &str = "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: policies, namespace: argocd}
spec:
  project: default
  destination: {server: 'https://kubernetes.default.svc', namespace: policy}
  source: {repoURL: 'https://git.invalid/fleet.git', targetRevision: v1.2.0, path: policies, kustomize: {namePrefix: a-, images: ['a=b/c:1']}}
  syncPolicy: {automated: {prune: true, selfHeal: true}, syncOptions: [CreateNamespace=true, Replace=true], retry: {limit: 3}}
  ignoreDifferences: [{group: apps, kind: Deployment, jsonPointers: [/spec/replicas]}]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
spec:
  destination: {name: prod, namespace: web}
  source:
    repoURL: registry.invalid/charts
    chart: web
    targetRevision: 1.*
    helm: {values: 'a: {b: 1, c: 2}', parameters: [{name: a.b, value: '3'}, {name: d, value: '4', forceString: true}]}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: scripted}
spec: {destination: {name: prod}, source: {repoURL: 'https://git.invalid/fleet.git', path: a, plugin: {name: a}}}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: folders}
spec: {generators: [{git: {}}], template: {}}";

#[test]
fn an_application_becomes_a_service_for_its_cluster() {
    let output = Folder::with(&[("apps.yaml", APPLICATIONS), ("policies/a.yaml", &map("a"))])
        .outfitter("import argocd fleet")
        .run();
    let [policies, web] = &documents(&output.stdout)[..] else { panic!("{}", output.stderr) };
    let manifests = json!({"source": {"git": {"url": URL, "tag": "v1.2.0"}, "path": "policies"}, "namespace": "policy", "kustomize": {"namePrefix": "a-"}});
    let component = json!({
        "name": "app", "adopt": "IfIdentical", "manifests": manifests, "images": [{"name": "a", "newName": "b/c", "newTag": "1"}],
        "drift": {"ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]},
    });
    assert_eq!(
        policies["spec"],
        json!({"clusterSelector": {"matchLabels": {"outfitter.dev/imported-from": "in-cluster"}}, "components": [component]})
    );
    let chart = json!({"repository": "oci://registry.invalid/charts", "name": "web", "version": "1.*"});
    assert_eq!(
        web["spec"]["components"][0]["helm"],
        json!({"chart": chart, "releaseName": "web", "namespace": "web", "values": {"a": {"b": 3, "c": 2}, "d": "4"}})
    );
    assert_mentions(
        &output.stderr,
        &[
            "Replace=true is left out",
            "spec.syncPolicy.retry.limit is left out",
            "synced by hand",
            "built by a plugin",
            "Applications: 2 of 3",
            "ApplicationSets: 0 of 1",
        ],
    );
}

#[test]
fn a_set_with_a_generator_of_clusters_gives_each_what_argo_cd_would() {
    let charts = ChartRepository::start();
    ["1.0.0", "2.0.0"].into_iter().for_each(|version| {
        charts
            .publish(&Chart::sample("sample", version).file("templates/version.yaml", &map("'v{{ .Chart.Version }}'")))
    });
    for (is_go, name, env, version) in [
        (false, "{{name}}", "{{ metadata.labels.env }}", "{{values.version}}"),
        (true, "{{.name}}", "{{ index .metadata.labels \"env\" | lower }}", "{{ .values.version }}"),
    ] {
        let generator = |labels: Value, version: &str| json!({"clusters": {"selector": {"matchLabels": labels}, "values": {"version": version}}});
        let generators = [
            generator(json!({"argocd.argoproj.io/secret-type": "cluster"}), "1.0.0"),
            generator(json!({"env": "test"}), "2.0.0"),
        ];
        let helm =
            json!({"valueFiles": [format!("$files/values/{env}.yaml")], "values": format!("message: on {name}")});
        let sources = json!([{"repoURL": URL, "ref": "files"}, {"repoURL": charts.url(), "chart": "sample", "targetRevision": version, "helm": helm}]);
        let template = json!({"metadata": {"name": format!("web-{name}")}, "spec": {"destination": {"name": name, "namespace": "web"}, "sources": sources}});
        let spec = json!({"goTemplate": is_go, "generators": [{"merge": {"mergeKeys": ["server"], "generators": generators}}], "template": template});
        let set = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "web"}, "spec": spec});
        let folder = Folder::with(&[
            (".git/HEAD", ""),
            ("set.yaml", &set.to_string()),
            ("values/prod.yaml", "replicas: 5 # {{ not a template }}"),
            ("values/test.yaml", "replicas: 2"),
        ]);

        let without_files = Folder::with(&[("set.yaml", &set.to_string())]).outfitter("import argocd fleet").ok();
        assert_mentions(&without_files, &["NOT CARRIED OVER: its values file values/"]);

        let mut objects = documents(&folder.outfitter("import argocd fleet").ok());
        let cluster = |(name, env)| {
            with(
                object("ManagedCluster", name, json!({"kubeconfig": {"secretRef": {"name": "a"}}})),
                json!({"metadata": {"labels": {"env": env}}}),
            )
        };
        objects.extend([("a", "prod"), ("b", "test")].map(cluster));
        let rendered = documents(&folder.render(&objects, "").ok());
        let facts =
            rendered.iter().map(|it| json!([it["metadata"]["name"], it["data"]["message"], it["spec"]["replicas"]]));
        let expected = json!([
            ["web-a", "on a", null],
            ["v1.0.0", null, null],
            ["web-a", null, 5],
            ["web-b", "on b", null],
            ["v2.0.0", null, null],
            ["web-b", null, 2]
        ]);
        assert_eq!(Value::from_iter(facts), expected);
    }
}
