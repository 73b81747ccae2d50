//! Variables and SOPS, and where their secrets may go.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use outfitter_lab::{Command, Scratch, publishing_tool};

use super::*;

#[track_caller]
fn assert_nowhere(fleet: &Fleet, more: &str, secret: &str) {
    let objects = fleet.hub.plane.kubectl(&format!("get msvc,cad,events -n {} -o yaml", fleet.namespace)).ok();
    let runs = ["git", "kustomize", "helm"].map(|name| fleet.hub.server.programs.runs(name).concat());
    let all = [objects, fleet.hub.server.logs(), runs.concat(), more.into()].concat();
    for form in [secret.into(), BASE64_STANDARD.encode(secret)] {
        assert!(!all.contains(&form), "{form} is in {all}");
        let grep =
            Command::isolated("grep".as_ref(), fleet.hub.server.data_dir()).args("-r -l -F").arg(form).arg(".").run();
        assert_eq!(grep.stdout, "");
    }
}

#[test]
fn variables_come_from_the_cluster_and_the_hub_and_a_secrets_stay_secret() {
    let fleet = Fleet::new();
    let repository = fleet.repository();
    let script = map("script", "${HOME}")
        .replace("metadata:", "metadata:\n  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}");
    repository.commit(&[
        ("a.yaml", &map("on-${CLUSTER}", "${LEVEL:=info} ${ZONE^^} ${TOKEN} $${KEPT}")),
        ("b.yaml", &script),
    ]);
    let sources = json!([{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "token"}, {"kind": "Secret", "name": "absent", "optional": true}]);
    let variables = json!({"substitute": {"CLUSTER": "{{ .Cluster.metadata.name }}"}, "substituteFrom": sources});
    let settings = |data: Value| fleet.apply_object("cm/settings", json!({"data": data})).ok();
    settings(json!({"CLUSTER": "overridden"}));
    fleet.secret("token", json!({"TOKEN": "a-substituted-secret\n"}));
    let components = json!([
        with(fleet.in_git(&repository, json!({})), json!({"manifests": variables})),
        fleet.helm(
            "web",
            with(variables.clone(), json!({"values": {"message": "${TOKEN}", "replicas": "${REPLICAS:=2}"}}))
        ),
    ]);
    let plan = || fleet.plan(json!({"clusterSelector": {}, "components": components}), "").stdout;
    assert_mentions(&plan(), &["at /data/message: the variable ZONE is not set"]);
    settings(json!({"ZONE": "eu"}));
    let planned = plan();
    assert_mentions(&planned, &["info EU [redacted] ${KEPT}"]);

    fleet.service("edge", components.clone());
    fleet.await_ready("msvc/edge");
    assert_eq!(
        ["on-one", "script", "web"].map(|name| fleet.message(name)),
        ["info EU a-substituted-secret ${KEPT}", "${HOME}", "a-substituted-secret"]
    );
    assert_eq!(fleet.live("deploy/web")["spec"]["replicas"], 2);
    let revision = || fleet.get("cad/edge.one")["spec"]["revision"]["id"].clone();
    let before = revision();
    settings(json!({"ZONE": "us"}));
    fleet.await_message("on-one", "info US a-substituted-secret ${KEPT}");
    assert_ne!(revision(), before);
    assert_nowhere(&fleet, &planned, "a-substituted-secret");
}

#[test]
fn what_sops_has_encrypted_is_decrypted_in_memory() {
    const SECRET: &str = "a-decrypted-secret";
    let (fleet, home) = (Fleet::new(), Scratch::new("sops"));
    let repository = fleet.repository();
    let run = |tool: &str, arguments: &str| Command::isolated(&publishing_tool(tool), home.path()).args(arguments).ok();
    let [ours, theirs] = ["ours", "theirs"].map(|name| {
        run("age-keygen", &format!("-o {name}"));
        fs::read_to_string(home.path().join(name)).unwrap()
    });
    let recipient = run("age-keygen", "-y ours");
    let encrypt = |path: &str, flags: &str, content: &str| {
        let plain = home.write(path, content);
        let encrypted = run("sops", &format!("encrypt --age {recipient} {flags} {}", plain.display()));
        repository.write(path, &encrypted);
        encrypted
    };
    let secret = |name: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\nimmutable: false\nstringData:\n  # A comment.\n  key: {SECRET}\n"
        )
    };
    let partly = encrypt("plain/a.yaml", "--encrypted-regex ^(stringData|immutable)$", &secret("plain"));
    encrypt("built/whole.yaml", "", &[secret("whole"), secret("second")].join("---\n"));
    encrypt("built/a.env", "", &format!("# A comment.\nkey={SECRET}\n"));
    encrypt("built/key", "", SECRET);
    encrypt("built/key.json", "", &json!({"list": [SECRET, 1]}).to_string());
    repository.commit(&[(
        "built/kustomization.yaml",
        "resources: [whole.yaml]\ngeneratorOptions: {disableNameSuffixHash: true}\nsecretGenerator: [{name: env, envs: [a.env]}, {name: file, files: [key, key.json]}]",
    )]);
    let folder = |name: &str| {
        with(
            fleet.in_git(&repository, json!({"path": name})),
            json!({"name": name, "manifests": {"decrypt": {"secretRef": {"name": "age"}}}}),
        )
    };

    fleet.refuses(
        fleet.in_git(&repository, json!({"path": "plain"})),
        "DecryptionFailed",
        &["Secret plain is encrypted", "no `decrypt`"],
    );
    fleet.secret("age", json!({"theirs.agekey": theirs}));
    fleet.refuses(folder("built"), "DecryptionFailed", &["not encrypted for any"]);
    fleet.secret(
        "age",
        json!({"theirs.agekey": theirs, "ours.agekey": format!("\u{feff}{}", ours.replace('\n', "\r\n"))}),
    );
    let plan = fleet.plan(json!({"clusterSelector": {}, "components": [folder("plain"), folder("built")]}), "");
    assert_eq!(plan.code, Some(1), "{}", plan.stdout);
    fleet.addon("a", json!([folder("plain"), folder("built")]));
    fleet.await_ready("cad/a");
    let value = |name: &str, key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(text(&fleet.live(&format!("secret/{name}"))["data"][key])).unwrap())
            .unwrap()
    };
    assert_eq!(["plain", "whole", "second", "env", "file"].map(|name| value(name, "key")), [SECRET; 5]);
    assert_eq!(serde_json::from_str::<Value>(&value("file", "key.json")).unwrap(), json!({"list": [SECRET, 1]}));

    repository.commit(&[("plain/a.yaml", &partly.replace("key:", "moved:"))]);
    fleet.reconcile_now("cad/a");
    assert_mentions(&fleet.await_reason("cad/a", "DecryptionFailed"), &["has been changed at stringData.moved"]);
    assert_nowhere(&fleet, &plan.stdout, SECRET);
}
