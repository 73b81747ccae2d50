use std::collections::BTreeMap;

use outfitter_lab::{Command, ControlPlane, Scratch, promtool, tools};
use serde_json::{Value, json};

use crate::{in_repository, text, with};

/// By kind and name.
type Objects = BTreeMap<String, Value>;

fn objects(yaml: &str) -> Objects {
    let all = outfitter_plan::yaml::documents(yaml.as_bytes()).unwrap().into_iter();
    all.map(|object| (format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), object)).collect()
}

fn template(home: &Scratch, namespace: &str, values: &Value) -> Command {
    let helm = Command::isolated(&tools().helm, home.path()).args("--kubeconfig /dev/null template outfitter");
    helm.arg(in_repository("manifests/chart")).args(&format!("-n {namespace} -f -")).stdin(&values.to_string())
}

#[test]
fn the_chart_gives_what_the_kustomizations_give() {
    let home = Scratch::new("chart");
    let built =
        |path| objects(&Command::isolated(&tools().kustomize, home.path()).arg("build").arg(in_repository(path)).ok());
    let on_etcd = json!({"etcd": {"servers": ["https://etcd"], "secretName": "outfitter-etcd"}});
    for (kustomization, values) in [("manifests", json!({})), ("manifests/etcd", on_etcd)] {
        // Helm makes the namespace, has to be told to keep the volume, and knows the servers.
        let mut ours =
            objects(&template(&home, "outfitter-system", &values).ok().replace("https://etcd", "$(ETCD_SERVERS)"));
        let mut theirs = built(kustomization);
        theirs.remove("Namespace/outfitter-system").unwrap();
        ours.get_mut("PersistentVolumeClaim/outfitter")
            .map(|claim| claim["metadata"].as_object_mut()?.remove("annotations"));
        theirs.get_mut("Deployment/outfitter").unwrap()["spec"]["template"]["spec"]["containers"][0]
            .as_object_mut()
            .unwrap()
            .remove("env");
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
        ours.iter().for_each(|(name, object)| assert_eq!(*object, theirs[name], "{name} of {kustomization}"));
    }
    let with_hooks = objects(&template(&home, "outfitter-system", &json!({"hooks": {"enabled": true}})).ok());
    for (name, object) in objects(&std::fs::read_to_string(in_repository("manifests/cluster-api-hooks.yaml")).unwrap())
    {
        assert_eq!(with_hooks[&name], object);
    }
    let chart = std::fs::read_to_string(in_repository("manifests/chart/Chart.yaml")).unwrap();
    assert!(chart.contains(&format!("\nversion: {0}\nappVersion: {0}\n", env!("CARGO_PKG_VERSION"))));
}

#[test]
fn every_value_gives_what_the_hub_and_the_server_take_and_a_mistake_is_named() {
    let (home, hub, enabled) = (Scratch::new("chart"), ControlPlane::hub(), json!({"enabled": true}));
    let storage = json!({"className": "fast", "size": "20Gi"});
    let all = json!({
        "image": {"repository": "registry.example.com/outfitter", "tag": "1", "pullSecrets": ["registry"]},
        "storage": storage, "resources": {"limits": {"memory": "4Gi"}}, "hooks": enabled,
        "proxy": {"url": "http://proxy:3128", "noProxy": ["10.0.0.0/8"]}, "extraCAs": hub.client_ca().pem(),
        "cloudIdentity": {"awsRoleARN": "arn:a", "azureClientID": "b", "googleServiceAccount": "c", "namespaces": ["a", "b"]},
        "serviceMonitor": {"enabled": true, "labels": {"release": "a"}}, "alerts": enabled,
        "networkPolicy": {"enabled": true, "from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]},
        "backup": {"enabled": true, "storage": storage}, "port": 9000, "extraArgs": ["--resync-interval=5m"],
        "nodeSelector": {"a": "b"}, "tolerations": [{"operator": "Exists"}], "priorityClassName": "high",
    });
    hub.kubectl("create namespace other").ok();
    hub.kubectl("label namespace other pod-security.kubernetes.io/warn=restricted").ok();
    for (version, kind) in [
        ("monitoring.coreos.com/v1", "ServiceMonitor"),
        ("monitoring.coreos.com/v1", "PrometheusRule"),
        ("runtime.cluster.x-k8s.io/v1beta2", "ExtensionConfig"),
    ] {
        hub.install_open_crd(version, kind, &format!("{}s", kind.to_lowercase()));
    }
    for values in [all.clone(), with(all, json!({"replicas": 3, "etcd": {"servers": ["http://127.0.0.1:1"]}}))] {
        let rendered = template(&home, "other", &values).ok();
        assert!(!rendered.contains("outfitter-system"));
        hub.kubectl("apply --server-side --dry-run=server --validate=strict --warnings-as-errors -f -")
            .stdin(&rendered)
            .ok();
        let container = &objects(&rendered)["Deployment/outfitter"]["spec"]["template"]["spec"]["containers"][0];
        let arguments = Vec::from_iter(container["args"].as_array().unwrap().iter().map(text)).join(" ");
        assert!(hub.run(crate::binary(), &arguments).fails().contains("this is not a pod"), "{arguments}");
    }
    for (values, cause) in [
        (json!({"replicas": 2}), "needs etcd.servers"),
        (json!({"backups": enabled}), "backups"),
        (json!({"storage": {"size": "5 GB"}}), "/storage/size"),
        (json!({"extraCAs": "ca.crt"}), "/extraCAs"),
    ] {
        let refusal = template(&home, "other", &values).fails();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn an_alert_fires_when_the_newest_backup_is_old_or_nothing_tells_its_age() {
    let (home, enabled) = (Scratch::new("chart"), json!({"enabled": true}));
    let rendered = objects(&template(&home, "hub", &json!({"alerts": enabled, "backup": enabled})).ok());
    let rules = home.write("rules.json", rendered["PrometheusRule/outfitter"]["spec"].to_string());
    // Each series holds its value for five hours from the time zero.
    let case = |series: &[(&str, u32)], time: &str, fires: bool| {
        let series = series.iter().map(|(name, value)| {
            json!({"series": format!(r#"kube_cronjob_{name}{{namespace="hub",cronjob="outfitter-backup"}}"#), "values": format!("{value}+0x300")})
        });
        let firing = r#"count(ALERTS{alertname="OutfitterBackupTooOld",alertstate="firing"}) or vector(0)"#;
        let test =
            json!({"expr": firing, "eval_time": time, "exp_samples": [{"labels": "{}", "value": u8::from(fires)}]});
        json!({"interval": "1m", "input_series": Vec::from_iter(series), "promql_expr_test": [test]})
    };
    let (created, saved) = (("created", 0), "status_last_successful_time");
    let tests = [
        case(&[created], "1h", false),
        case(&[created], "4h", true),
        case(&[created, (saved, 3 * 3600)], "4h", false),
        case(&[created, (saved, 60)], "4h", true),
        case(&[], "1h", true),
    ];
    let file = home.write("test.json", json!({"rule_files": [rules], "tests": tests}).to_string());
    Command::isolated(&promtool(), home.path()).args("test rules").arg(file).ok();
}
