use std::{fs, sync::LazyLock, thread};

use outfitter_lab::{
    Chart, ChartRepository, Command, ControlPlane, GitRepository, Node, Port, Release, Scratch, SshServer, shell_setup,
};
use serde_json::{Value, json};

use crate::{in_repository, manual::blocks, text, until};

const NAMESPACE: &str = "outfitter-system";

static RELEASE: LazyLock<Release> = LazyLock::new(|| Release::push(crate::binary()));

/// The chart in the lab's registry, with the flags that keep its pod on loopback.
fn chart(port: &Port) -> String {
    format!(
        "oci://{}/charts/outfitter --plain-http --set port={},extraArgs[0]=--bind-address=127.0.0.1",
        RELEASE.host(),
        port.number
    )
}

#[test]
fn the_tutorial_goes_from_an_empty_hub_to_a_ready_service_on_two_clusters() {
    let (port, charts, directory, node) =
        (Port::reserve(), ChartRepository::start(), Scratch::new("tutorial"), Node::default());
    charts.publish(&Chart::sample("ingress-nginx", "4.0.0"));
    let page = fs::read_to_string(in_repository("docs/tutorial.md")).unwrap();
    let steps = blocks(page.split_once("## On a real hub").unwrap().1, "sh").collect::<String>();
    let steps = steps.replace("oci://registry.example.com/charts/outfitter", &chart(&port));
    let steps = steps.replace("https://kubernetes.github.io/ingress-nginx", &charts.url());
    let (hub, clusters) = (ControlPlane::hub(), [(); 2].map(|()| ControlPlane::workload()));
    let contexts = [("hub", &hub), ("prod-1", &clusters[0]), ("prod-2", &clusters[1])];
    let script = format!("{}\n{steps}", shell_setup(&directory, crate::binary(), &contexts));

    let output = thread::scope(|scope| {
        let user = scope.spawn(|| {
            Command::isolated("bash".as_ref(), directory.path()).args("-e -f -o pipefail -c").arg(script).ok()
        });
        let _server = node.serve(&hub, NAMESPACE);
        user.join().unwrap()
    });
    assert!(["outfitter join prod-1", "prod-2 has joined"].iter().all(|part| output.contains(part)), "{output}");
    clusters.iter().for_each(|cluster| assert_eq!(cluster.helm("list -A -q").ok(), "ingress\n"));
    let files = Command::isolated("tar".as_ref(), directory.path()).arg("-tf").arg(&RELEASE.archive).ok();
    assert!(["/outfitter\n", "/manifests/chart/Chart.yaml\n"].iter().all(|file| files.contains(file)), "{files}");
}

fn map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n")
}

#[test]
fn the_server_the_agent_the_backup_and_the_restore_run_from_the_image() {
    let (port, repository, home, node) =
        (Port::reserve(), GitRepository::start(), Scratch::new("image"), Node::default());
    let (chart, image) = (chart(&port), format!("{}/outfitter:{}", RELEASE.host(), env!("CARGO_PKG_VERSION")));
    let (hub, cluster, ssh) = (ControlPlane::hub(), ControlPlane::workload(), SshServer::start(&repository));
    let install = || {
        let helm = hub.helm(&format!("install outfitter {chart} -n {NAMESPACE} --create-namespace -f -"));
        helm.stdin(
            &json!({"extraCAs": repository.login()["ca.crt"], "backup": {"enabled": true, "keep": 2}}).to_string(),
        )
        .ok()
    };
    let get = |plane: &ControlPlane, arguments: &str| -> Value {
        serde_json::from_str(&plane.kubectl(&format!("{arguments} -o json")).ok()).unwrap()
    };
    install();
    let server = node.serve(&hub, NAMESPACE);

    cluster.apply("", &hub.run(crate::binary(), "join edge --agent").ok());
    let agent = get(&cluster, "get deployments -n kube-system")["items"][0]["spec"]["template"]["spec"].take();
    let _agent = node.pod(&cluster, "kube-system", &agent).spawn();
    repository.commit(&[
        ("https/map.yaml", &map("https")),
        ("https/kustomization.yaml", "resources: [map.yaml]\nnamePrefix: by-"),
        ("ssh/map.yaml", &map("by-ssh")),
    ]);
    let without_ca = json!({"username": repository.login()["username"], "password": repository.login()["password"]});
    let components = [("https", repository.url(), without_ca), ("ssh", ssh.url(), ssh.login())].map(|(name, url, login)| {
        hub.api().post("/api/v1/namespaces/default/secrets", &json!({"metadata": {"name": name}, "stringData": login})).ok();
        json!({"name": name, "manifests": {"source": {"git": {"url": url}, "path": name, "secretRef": {"name": name}}, "namespace": "default"}})
    });
    let spec = json!({"clusterSelector": {}, "components": components});
    hub.apply("default", &json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": "ManagedService", "metadata": {"name": "git"}, "spec": spec}).to_string());
    hub.kubectl("wait mcl/edge --for condition=ControlPlaneReady --timeout 2m").ok();
    hub.run(crate::binary(), "wait git --timeout 2m").ok();
    let maps = || cluster.kubectl("get configmap by-https by-ssh -o yaml").ok();
    let (before, uid) = (maps(), get(&hub, "get msvc/git")["metadata"]["uid"].take());

    let job = get(&hub, &format!("get cronjob/outfitter-backup -n {NAMESPACE}"));
    (0..3).for_each(|_| drop(node.pod(&hub, NAMESPACE, &job["spec"]["jobTemplate"]["spec"]["template"]["spec"]).ok()));
    let backups = node.claim("outfitter-backups");
    assert!(fs::read_dir(&backups).unwrap().count() == 2 && backups.join("outfitter.backup.1").exists());

    hub.helm(&format!("uninstall outfitter -n {NAMESPACE}")).ok();
    drop(server);
    assert_eq!(hub.kubectl("get apiservice v1alpha1.outfitter.dev --ignore-not-found").ok(), "");
    assert_eq!(
        hub.kubectl(&format!("get pvc -n {NAMESPACE} -o jsonpath={{..name}}{{..deletionTimestamp}}")).ok(),
        "outfitter outfitter-backups"
    );

    // Each of the manual's two ways into a new volume.
    let pod =
        fs::read_to_string(in_repository("manifests/restore-pod.yaml")).unwrap().replace("outfitter:0.1.0", &image);
    let page = fs::read_to_string(in_repository("docs/backup.md")).unwrap();
    let patch = page.split_once("--type json -o yaml -p '").unwrap().1.split_once('\'').unwrap().0;
    let patched =
        hub.kubectl("patch --local --type json -o yaml -f").arg(home.write("pod.yaml", &pod)).arg("-p").arg(patch).ok();
    for (pod, input) in [(pod, fs::read_to_string(backups.join("outfitter.backup")).unwrap()), (patched, String::new())]
    {
        fs::remove_dir_all(node.claim("outfitter")).unwrap();
        let pod = outfitter_plan::yaml::documents(pod.as_bytes()).unwrap().remove(0);
        let output = node.pod(&hub, NAMESPACE, &pod["spec"]).stdin(&input).run();
        assert!(output.success && output.stderr.contains("restored 4 objects"), "{output:?}");
    }
    install();
    let _server = node.serve(&hub, NAMESPACE);
    assert_eq!((get(&hub, "get msvc/git")["metadata"]["uid"].take(), maps()), (uid, before));
    until("the service to be suspended", || hub.kubectl("get msvc/git").ok().contains("Suspended"));

    let (config, dockerfile) = (node.image_config(&image), fs::read_to_string(in_repository("Dockerfile")).unwrap());
    let lines = format!(
        "ENV {}\nUSER {}\nENTRYPOINT {}\n",
        text(&config["Env"][0]),
        text(&config["User"]),
        config["Entrypoint"]
    );
    assert!(dockerfile.ends_with(&lines) && dockerfile.contains("scripts/rootfs /rootfs"), "{lines}");
}
