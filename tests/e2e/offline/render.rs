use outfitter_lab::{Chart, ChartRepository};

use super::*;

fn cluster(name: &str, env: &str) -> Value {
    with(
        object("ManagedCluster", name, json!({"kubeconfig": {"secretRef": {"name": name}}})),
        json!({"metadata": {"labels": {"env": env}}}),
    )
}

#[test]
fn each_selected_cluster_gets_its_objects_without_their_secrets() {
    let (folder, charts) =
        (Folder::with(&[("a/map.yaml", &map("of-a")), ("b/map.yaml", &map("of-b"))]), ChartRepository::start());
    charts.publish(&Chart::sample("sample", "1.2.0"));
    let sources = json!([{"kind": "ConfigMap", "name": "values"}, {"kind": "Secret", "name": "given"}, {"kind": "Secret", "name": "elsewhere"}]);
    let web = json!({"name": "web", "helm": {"chart": {"repository": charts.url(), "name": "sample", "version": "1.x"}, "valuesFrom": sources}});
    let copy = json!({"name": "copy", "secretCopy": {"source": "elsewhere", "namespace": "a"}});
    let objects = [
        service(json!([at("{{ .Cluster.metadata.name }}"), web, copy])),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "values"}, "data": {"values.yaml": "replicas: 7"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "given"}, "stringData": {"values.yaml": "message: a-secret-value"}}),
        cluster("a", "prod"),
        cluster("b", "prod"),
        cluster("c", "test"),
    ];
    let output = folder.render(&objects, "").run();
    assert_eq!(
        (output.code, names(&output.stdout)),
        (Some(0), ["of-a", "web", "web", "of-b", "web", "web"].map(String::from).into()),
        "{}",
        output.stderr
    );
    assert_mentions(&output.stdout, &["# default/edge on b: web", "replicas: 7", "[redacted]"]);
    assert_mentions(&output.stderr, &["without the Secret elsewhere", "on a: copy is not rendered"]);
    assert!(!output.stdout.contains("a-secret-value"));

    assert_eq!(names(&folder.render(&objects, "--cluster b").ok()), ["of-b", "web", "web"]);
    assert_mentions(&folder.render(&objects, "--cluster c").fails(), &["is for that cluster"]);
    assert_mentions(
        &folder.render(&objects, "--cluster new").fails(),
        &["on new: files:", "there is no new", "1 of the components would fail"],
    );
}

#[test]
fn what_a_hub_would_refuse_is_named() {
    let (folder, source) = (Folder::with(&[("a.yaml", "")]), |source: Value| {
        service(json!([with(at(""), json!({"manifests": {"source": source}}))]))
    });
    for (object, why) in [
        (source(json!({"brnch": "main"})), "unknown field \"spec.components[0].manifests.source.brnch\""),
        (source(json!({"git": {"branch": "a", "tag": "b"}})), "only one of branch and tag"),
        (source(json!({"git": {"commit": "abc123"}})), "40 lowercase"),
        (source(json!({"git": {"semver": "newest"}})), "source.git.semver"),
        (source(json!({"http": {"url": "https://a.invalid"}})), "only one of git, oci, http"),
        (source(json!({"path": "a/../../b"})), "without `..`"),
        (source(json!({"interval": "1ms"})), "at least 1s"),
        (service(json!([with(at(""), json!({"patches": [{"patch": "[{op: remove, path: /a}]"}]}))])), "needs a target"),
        (service(json!([with(at(""), json!({"manifests": {"substitute": {"a-b": "c"}}}))])), "letters, digits and '_'"),
        (
            service(json!([{"name": "a", "helm": {"chart": {"repository": "https://a.invalid"}}}])),
            "chart.version: Required",
        ),
        (
            service(json!([{"name": "a", "helm": {"chart": {"git": {"url": URL}, "version": "1"}}}])),
            "a chart in Git has none",
        ),
        (object("ManagedServce", "a", json!({})), "has no such kind"),
    ] {
        assert_mentions(&folder.render(&[object], "").fails(), &[why]);
    }
}

#[test]
fn a_folder_without_a_kustomization_is_read_as_people_keep_it() {
    let folder = Folder::with(&[
        (".sourceignore", "\u{feff}drafts/\r\n"),
        ("app/a.yml", &format!("\u{feff}---\r\n# None.\r\n---\r\n{}", map("a"))),
        (
            "app/deep/b.json",
            r#"{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}]}"#,
        ),
        ("app/dashboard.json", r#"{"panels": []}"#),
        ("app/.sops.yaml", "creation_rules: []"),
        ("app/README.md", "a: ["),
        ("app/drafts/c.yaml", "a: ["),
        ("more/a.yaml", &map("a")),
        ("more/built/kustomization.yaml", "resources: [b.yaml]\nnamePrefix: built-"),
        ("more/built/b.yaml", &map("b")),
        ("more/built/unlisted.yaml", &map("unlisted")),
        ("part/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nnameSuffix: -part"),
        ("wrong/values.yaml", "replicas: 2"),
    ]);
    let render = |component: Value| folder.render(&[service(json!([component]))], "--cluster c");
    assert_eq!(
        (names(&render(at("./app/")).ok()), folder.programs.runs("kustomize").len()),
        (vec!["a".into(), "b".into()], 0)
    );
    assert_eq!(names(&render(at("more")).ok()), ["a", "built-b"]);
    assert_eq!(names(&render(at("more/built/unlisted.yaml")).ok()), ["unlisted"]);
    let kustomized = documents(
        &render(with(
            at("more/built"),
            json!({"manifests": {"kustomize": {"namespace": "n", "components": ["../../part"]}}}),
        ))
        .ok(),
    );
    assert_eq!(kustomized[0]["metadata"], json!({"name": "built-b-part", "namespace": "n"}));
    assert_mentions(&render(at("wrong")).fails(), &["wrong/values.yaml", ".sourceignore"]);
}
