//! Where charts come from.

use outfitter_lab::{Chart, ChartRepository, OciRegistry};
use serde_json::json;

use super::fleet::{CHARTS, Fleet, WORKLOAD, assert_mentions, repository, text, until, with};

fn downloads(repository: &ChartRepository, ending: &str) -> usize {
    repository.requests().iter().filter(|path| path.ends_with(ending)).count()
}

#[test]
fn a_missing_chart_is_named_and_installed_when_it_appears() {
    let fleet = Fleet::new();
    fleet.service("edge", json!([fleet.helm("web", json!({"chart": {"name": fleet.namespace, "version": "2.0.0"}}))]));
    assert_mentions(
        &fleet.await_reason("msvc/edge", "ChartNotFound"),
        &["one: web: there is no chart", &fleet.namespace],
    );
    assert_eq!(fleet.get("msvc/edge")["status"]["problems"][0]["cluster"], "one");
    assert_eq!(fleet.await_event("ChartNotFound")["type"], "Warning");

    fleet.chart("1.0.0", &[]);
    fleet.await_status("cad/edge.one", "the versions that exist", |status| {
        status.to_string().contains("has no version 2.0.0; it has 1.0.0").then_some(())
    });
    fleet.chart("2.0.0", &[]);
    fleet.await_ready("msvc/edge");
}

#[test]
fn a_range_takes_the_newest_version_and_an_outage_disturbs_nothing() {
    let (fleet, charts) = (Fleet::alone(&["--resync-interval", "1s"]), repository());
    ["1.1.0", "1.2.0-rc.1", "2.0.0"].iter().for_each(|version| charts.publish(&Chart::sample("sample", version)));
    let ranged = |message: &str| {
        fleet.helm("web", json!({"chart": {"repository": format!("{}/", charts.url()), "version": "v1.x"}, "values": {"message": message}}))
    };
    let await_version = |version: &str| {
        fleet.await_status("cad/a", version, |status| (status["components"][0]["version"] == version).then_some(()))
    };
    fleet.addon("a", json!([ranged("first")]));
    await_version("1.1.0");
    charts.publish(&Chart::sample("sample", "1.10.0"));
    await_version("1.10.0");
    fleet.await_ready("cad/a");

    charts.set_available(false);
    let (before, asked) = (fleet.get("cad/a"), downloads(&charts, "index.yaml"));
    fleet.hub.server.restart();
    until("three failed lookups", || downloads(&charts, "index.yaml") >= asked + 3);
    assert_eq!(fleet.get("cad/a"), before);

    // However long an outage lasts, a change that waits for its end goes through by itself.
    fleet.addon("a", json!([ranged("second")]));
    assert_mentions(&fleet.await_reason("cad/a", "RepositoryUnavailable"), &["503"]);
    assert_eq!(fleet.message("web"), "first");
    charts.set_available(true);
    fleet.await_ready("cad/a");
    assert_eq!(fleet.message("web"), "second");
}

#[test]
fn a_huge_index_and_a_chart_are_fetched_once_for_many_releases() {
    let (fleet, charts) = (Fleet::alone(&[]), repository());
    charts.pad_index(60 << 20);
    fleet.await_reason("mcl/one", "Connected");
    let before = fleet.hub.server.peak_memory();
    let components: Vec<_> = (0..6)
        .map(|index| fleet.helm(&format!("web-{index}"), json!({"chart": {"repository": charts.url()}})))
        .collect();
    fleet.addon("a", components.into());
    fleet.await_ready("cad/a");
    assert_eq!((downloads(&charts, "index.yaml"), downloads(&charts, ".tgz")), (1, 1));
    let growth = fleet.hub.server.peak_memory() - before;
    assert!(growth < 40 << 20, "the server grew by {growth} bytes");
}

#[test]
fn a_private_repository_needs_its_login_and_its_ca_from_each_namespace() {
    let (fleet, other, charts) = (Fleet::new(), Fleet::new(), ChartRepository::private("user", "right"));
    charts.publish(&Chart::sample("sample", "1.0.0"));
    let chart = json!({"chart": {"repository": charts.url(), "secretRef": {"name": "repo"}}});
    fleet.addon("a", json!([fleet.helm("web", chart.clone())]));
    assert_mentions(&fleet.await_reason("cad/a", "SecretNotFound"), &["\"repo\""]);
    fleet.secret("repo", json!({"username": "user", "password": "right"}));
    assert_mentions(&fleet.await_reason("cad/a", "RepositoryUnavailable"), &["certificate"]);
    fleet.secret("repo", json!({"username": "user", "password": "right\n", "ca.crt": charts.ca_pem()}));
    fleet.await_ready("cad/a");

    // The chart is in the cache by now, and that must not open it to others.
    other.secret("repo", json!({"username": "user", "password": "wrong", "ca.crt": charts.ca_pem()}));
    other.addon("a", json!([other.helm("web", chart)]));
    assert_mentions(&other.await_reason("cad/a", "RepositoryUnauthorized"), &["401"]);
}

#[test]
fn charts_come_from_oci_registries() {
    let (fleet, open, private) = (Fleet::new(), OciRegistry::start(), OciRegistry::private("user", "right"));
    ["1.0.0", "1.1.0+build.7", "2.0.0"].iter().for_each(|version| open.push(&Chart::sample("sample", version)));
    private.push(&Chart::sample("sample", "v3.0.0"));
    let registry = private.url().split('/').nth(2).unwrap().to_owned();
    let config = json!({"auths": {registry: {"username": "user", "password": "right"}}}).to_string();
    fleet.secret("docker", json!({".dockerconfigjson": config, "ca.crt": private.ca_pem()}));
    fleet.secret("wrong", json!({"username": "user", "password": "wrong", "ca.crt": private.ca_pem()}));
    let from_open = |name, version: &str| {
        fleet.helm(name, json!({"chart": {"repository": open.url(), "plainHTTP": true, "version": version}}))
    };
    let from_private = |name| {
        fleet.helm(
            name,
            json!({"chart": {"repository": private.url(), "version": "3.0.0", "secretRef": {"name": name}}}),
        )
    };
    fleet.addon(
        "a",
        json!([
            from_open("ranged", "^1"),
            from_open("missing", "9.9.9"),
            from_private("docker"),
            from_private("wrong")
        ]),
    );

    assert_eq!(fleet.await_component("cad/a", "ranged", "Installed")["version"], "1.1.0+build.7");
    assert_eq!(fleet.await_component("cad/a", "docker", "Installed")["version"], "3.0.0");
    assert_mentions(
        text(&fleet.await_component("cad/a", "missing", "ChartNotFound")["message"]),
        &["no version 9.9.9", "2.0.0"],
    );
    fleet.await_component("cad/a", "wrong", "RepositoryUnauthorized");
}

#[test]
fn a_service_template_gives_chart_and_values_and_stays_while_it_is_used() {
    let fleet = Fleet::new();
    let helm = json!({"serviceTemplate": "web", "namespace": fleet.namespace, "values": {"replicas": 2}});
    fleet.service("edge", json!([{"name": "web", "helm": helm}]));
    assert_mentions(&fleet.await_reason("msvc/edge", "TemplateNotFound"), &["\"web\""]);

    let spec = json!({"chart": {"repository": CHARTS.url(), "name": "sample", "version": "1.0.0"}, "values": {"message": "catalogue", "replicas": 5}});
    fleet.apply("stpl/web", spec.clone());
    fleet.await_ready("msvc/edge");
    assert_eq!((fleet.message("web"), &fleet.live("deploy/web")["spec"]["replicas"]), ("catalogue".into(), &2.into()));
    fleet.await_reason("stpl/web", "ChartResolved");
    assert!(text(&fleet.get("stpl/web")["status"]["digest"]).starts_with("sha256:"));

    let refusal = |name, change| fleet.apply_object(name, json!({"spec": with(spec.clone(), change)})).text();
    assert_mentions(&refusal("stpl/web", json!({"values": {"replicas": 1}})), &["spec.values", "immutable"]);
    assert_mentions(&refusal("stpl/ranged", json!({"chart": {"version": "1.x"}})), &["spec.chart.version", "exact"]);
    fleet.apply("stpl/absent", with(spec, json!({"chart": {"version": "9.0.0"}})));
    fleet.await_reason("stpl/absent", "ChartNotFound");

    fleet.delete("stpl/web");
    assert_mentions(&fleet.await_reason("stpl/web", "InUse"), &["ManagedService edge"]);
    fleet.delete("msvc/edge");
    fleet.await_gone("stpl/web");
}

pub(super) fn crd(group: &str, plural: &str, field: &str) -> String {
    let schema = json!({"type": "object", "properties": {field: {"type": "string"}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": plural.to_uppercase()}, "versions": [version]});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
    format!("# A CRD.\n{crd}")
}

#[test]
fn crds_are_upgraded_first_and_never_deleted() {
    let fleet = Fleet::new();
    let group = format!("{}.example.com", fleet.namespace);
    let exists = |plural: &str| {
        WORKLOAD.api().get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}")).code
            == 200
    };
    let install = |version, field: &str, templated: &[&str]| {
        let user = format!("apiVersion: {group}/v1\nkind: THINGS\nmetadata: {{name: a}}\n{field}: x\n");
        let templated = templated.iter().map(|plural| crd(&group, plural, "a")).collect::<Vec<_>>().join("\n---\n");
        let files = [
            ("crds/things.yaml", &*crd(&group, "things", field)),
            ("templates/user.yaml", &user),
            ("templates/crds.yaml", &templated),
        ];
        fleet.addon("a", json!([fleet.helm("web", fleet.chart(version, &files))]));
        fleet.await_ready("cad/a");
    };
    install("1.0.0", "old", &["dropped", "kept"]);
    install("2.0.0", "new", &["kept", "added"]);
    assert_eq!(
        WORKLOAD.api().get(&format!("/apis/{group}/v1/namespaces/{}/things/a", fleet.namespace)).ok()["new"],
        "x"
    );

    fleet.delete("cad/a");
    fleet.await_gone("cad/a");
    assert_eq!(["things", "dropped", "kept", "added"].map(exists), [true; 4]);
    assert_eq!((fleet.live("deploy/web"), fleet.history("web")), (json!(null), vec![]));

    let chart = fleet.chart(
        "3.0.0",
        &[("crds/all.yaml", &[crd(&group, "things", "newest"), crd(&group, "more", "a")].join("\n---\n"))],
    );
    for (policy, more) in [("Skip", false), ("Create", true)] {
        fleet.addon(
            "b",
            json!([fleet.helm("web", with(chart.clone(), json!({"crds": policy, "values": {"message": policy}})))]),
        );
        fleet.await_ready("cad/b");
        assert_eq!(exists("more"), more);
        assert!(!WORKLOAD.kubectl(&format!("get crd things.{group} -o json")).ok().contains("newest"));
    }
}

#[test]
fn a_misspelt_field_in_a_chart_is_refused_on_install_and_on_upgrade() {
    let fleet = Fleet::new();
    let map = |more: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: '{{{{ .Release.Name }}}}-extra'}}\n{more}")
    };
    let [good, bad] = [("1.0.0", "data: {}"), ("2.0.0", "daat: {}")]
        .map(|(version, more)| fleet.chart(version, &[("templates/extra.yaml", &map(more))]));
    fleet.addon("a", json!([fleet.helm("old", good)]));
    fleet.await_ready("cad/a");
    fleet.addon("a", json!([fleet.helm("old", bad.clone()), fleet.helm("new", bad)]));
    for name in ["old", "new"] {
        fleet.await_status("cad/a", "the field", |status| {
            status["components"]
                .as_array()?
                .iter()
                .any(|component| component["name"] == name && component["message"].to_string().contains("daat"))
                .then_some(())
        });
    }
}

#[test]
fn a_plan_finds_a_version_that_has_just_been_published() {
    let fleet = Fleet::new();
    fleet.await_reason("mcl/one", "Connected");
    for version in ["1.0.0", "2.0.0", "3.0.0"] {
        assert_mentions(&fleet.plan_of(fleet.helm("web", fleet.chart(version, &[]))), &[version, "+  name: web"]);
    }
}
