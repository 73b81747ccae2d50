//! The demo, walked through with kubectl and helm alone.

use outfitter_lab::{ControlPlane, Demo, eventually};
use serde_json::Value;

/// Each release with its revision, such as `ingress@1`.
fn releases(cluster: &ControlPlane) -> Vec<String> {
    let list: Vec<Value> = serde_json::from_str(&cluster.helm("list -A -o json").ok()).unwrap();
    let spell =
        |release: &Value| format!("{}@{}", release["name"].as_str().unwrap(), release["revision"].as_str().unwrap());
    list.iter().map(spell).collect()
}

fn cells(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()).collect()
}

#[test]
fn a_service_follows_its_selector_and_its_spec_and_survives_a_kill() {
    let Demo { hub, prod, staging, outfitter, charts: _charts } = Demo::start(crate::binary());
    let kubectl = |arguments: &str| hub.kubectl(&format!("-n fleet {arguments}"));
    let edit = |patch: &str| {
        kubectl("patch msvc edge --type json -p").arg(patch).ok();
        kubectl("wait msvc/edge --for condition=Ready --timeout 120s").ok();
    };

    hub.kubectl("wait apiservice/v1alpha1.outfitter.dev --for condition=Available").ok();
    let resources = hub.kubectl("api-resources --api-group outfitter.dev --no-headers").ok();
    let names: Vec<_> = cells(&resources).iter().map(|row| row[..2].join(" ")).collect();
    assert_eq!(
        names,
        [
            "clusteraddons cad",
            "clusterdiscoveries cdisc",
            "managedclusters mcl",
            "managedservices msvc",
            "servicerevisions srev",
            "servicetemplates stpl"
        ]
    );

    assert_eq!(releases(&prod), ["certificates@1", "ingress@1"]);
    assert!(releases(&staging).is_empty());
    let tables = kubectl("get msvc,cad,mcl").ok();
    let rows = cells(&tables);
    assert_eq!(rows[0], ["NAME", "READY", "CLUSTERS", "FAILED", "UNHEALTHY", "REVISION", "REASON", "MESSAGE", "AGE"]);
    assert_eq!(rows[1][..7], ["managedservice.outfitter.dev/edge", "True", "1/1", "0", "0", "1", "Converged"]);
    assert_eq!(rows[4][..4], ["clusteraddon.outfitter.dev/edge.prod-1", "True", "prod-1", "2/2"]);
    assert_eq!(rows[7][..4], ["managedcluster.outfitter.dev/prod-1", "True", rows[7][2], "Connected"]);
    assert!(rows[7][2].starts_with("1.34."), "{tables}");

    kubectl("label mcl staging-1 env=prod --overwrite").ok();
    kubectl("wait msvc/edge --for jsonpath={.status.clusters.ready}=2 --timeout 120s").ok();
    assert_eq!(releases(&staging), ["certificates@1", "ingress@1"]);

    edit(r#"[{"op": "replace", "path": "/spec/components/1/helm/values/replicas", "value": 3}]"#);
    assert_eq!(releases(&prod), ["certificates@1", "ingress@2"]);
    assert_eq!(staging.kubectl("get deploy/ingress -n ingress -o jsonpath={.spec.replicas}").ok(), "3");

    let everything = kubectl("get outfitter -o yaml").ok();
    let runs = outfitter.helm_runs();
    outfitter.kill();
    outfitter.restart();
    assert_eq!(kubectl("get outfitter -o yaml").ok(), everything);
    // A later change has gone through once the restarted loop has been over everything.
    edit(
        r#"[{"op": "add", "path": "/spec/components/-", "value": {"name": "probe", "dependsOn": ["ingress"], "manifests": {"raw": ""}}}]"#,
    );
    edit(r#"[{"op": "remove", "path": "/spec/components/2"}]"#);
    assert_eq!(outfitter.helm_runs(), runs);
    assert_eq!(releases(&prod), ["certificates@1", "ingress@2"]);

    let components = kubectl("get msvc edge -o jsonpath={.spec.components}").ok();
    edit(r#"[{"op": "replace", "path": "/spec/components/1/install", "value": false}]"#);
    assert_eq!(releases(&prod), ["certificates@1"]);
    edit(r#"[{"op": "replace", "path": "/spec/components", "value": []}]"#);
    assert!(releases(&prod).is_empty() && releases(&staging).is_empty());
    edit(&format!(r#"[{{"op": "replace", "path": "/spec/components", "value": {components}}}]"#));
    assert_eq!(releases(&staging), ["certificates@1", "ingress@1"]);

    kubectl("label mcl staging-1 env=staging --overwrite").ok();
    eventually("the unlabelled cluster to be cleared", || {
        Some(releases(&staging)).filter(|all| !all.is_empty()).map_or(Ok(()), |all| Err(all.join(" ")))
    });

    kubectl("delete msvc edge").ok();
    assert!(releases(&prod).is_empty());
    assert_eq!(prod.kubectl("get deploy,secret -A -o name").ok(), "");
    assert_eq!(kubectl("get cad -o name").ok(), "");
    assert!(outfitter.terminate().success());
}
