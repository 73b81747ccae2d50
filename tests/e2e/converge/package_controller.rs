//! The example `package-controller.yaml`, with no rights but those that it ships.

use outfitter_lab::{Chart, refused_url};
use serde_json::json;

use super::fleet::{CHARTS, Fleet, WORKLOAD};

const EXAMPLE: &str = include_str!("../../../manifests/examples/package-controller.yaml");

#[test]
fn each_cluster_gets_four_things_on_the_hub_which_go_with_it() {
    let fleet = Fleet { namespace: "eksa-system".into(), ..Fleet::new() };
    let hub = &fleet.hub.plane;
    let config = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Values.clusterName }}'}";
    CHARTS.publish(&Chart::empty("eks-anywhere-packages", "1.0.0").file("templates/config.yaml", config));
    hub.install_crd(
        "eks-anywhere-packages",
        "packages.eks.amazonaws.com/v1alpha1",
        "PackageBundleController",
        "packagebundlecontrollers",
    );
    hub.create_namespace("eksa-system");
    fleet.secret("registry-mirror", json!({"ENDPOINT": "mirror.example.com"}));
    hub.apply("", &EXAMPLE.replace("https://charts.example.com", &CHARTS.url()));

    let present = |cluster: &str| {
        [
            format!("/api/v1/namespaces/eksa-packages-{cluster}"),
            format!("/api/v1/namespaces/eksa-packages-{cluster}/secrets/registry-mirror-secret"),
            format!("/api/v1/namespaces/eksa-packages/secrets/sh.helm.release.v1.eks-anywhere-packages-{cluster}.v1"),
            format!("/api/v1/namespaces/eksa-packages/configmaps/{cluster}"),
            format!(
                "/apis/packages.eks.amazonaws.com/v1alpha1/namespaces/eksa-packages/packagebundlecontrollers/{cluster}"
            ),
        ]
        .map(|path| hub.api().get(&path).code == 200)
    };
    let clusters = ["deleted", "unreachable", "vanished"];
    clusters.iter().for_each(|name| fleet.add_cluster(name, &WORKLOAD.kubeconfig_text()));
    fleet.await_status("msvc/packages", "three ready", |status| (status["clusters"]["ready"] == 3).then_some(()));
    assert_eq!(clusters.map(present), [[true; 5]; 3]);

    fleet.delete("mcl/deleted");
    fleet.await_gone("mcl/deleted");
    assert_eq!(clusters.map(present), [[false; 5], [true; 5], [true; 5]]);

    fleet.secret("unreachable", json!({"value": WORKLOAD.kubeconfig_text().replace(&WORKLOAD.url(), &refused_url())}));
    fleet.await_reason("mcl/unreachable", "Unreachable");
    fleet.delete("mcl/unreachable");
    fleet.delete("mcl/vanished");
    fleet.patch("mcl/vanished", json!({"metadata": {"finalizers": null}}));
    ["mcl/unreachable", "cad/packages.vanished"].iter().for_each(|object| fleet.await_gone(object));
    assert_eq!(clusters.map(present), [[false; 5]; 3]);
    let warnings = hub
        .kubectl(
            "get events -n eksa-system --field-selector type=Warning,involvedObject.kind=ClusterAddon --no-headers",
        )
        .ok();
    assert_eq!(warnings, "");
}
