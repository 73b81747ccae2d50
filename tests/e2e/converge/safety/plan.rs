use super::*;

#[test]
fn the_counts_of_a_plan_are_what_then_happens() {
    let fleet = Fleet::new().of(20);
    let among = |ring: &str, clusters: std::ops::Range<usize>| {
        clusters.for_each(|index| {
            fleet.patch(&format!("mcl/c{index:02}"), json!({"metadata": {"labels": {"ring": ring}}}))
        });
    };
    [("leaves", 0..3), ("changes", 3..9), ("stays", 9..16), ("joins", 16..20)]
        .into_iter()
        .for_each(|(ring, clusters)| among(ring, clusters));
    let all_but = |ring: &str| json!({"clusterSelector": {"matchExpressions": [{"key": "ring", "operator": "NotIn", "values": [ring]}]}});
    let change = json!({"clusterSelector": {"matchLabels": {"ring": "changes"}}, "components": [{"name": "web", "helm": {"values": {"message": "new"}}}]});
    fleet.serve(json!([fleet.web(json!({}))]), all_but("joins"));
    fleet.await_ready(SERVICE);
    let spec =
        Fleet::service_spec(json!([fleet.web(json!({}))]), with(all_but("leaves"), json!({"overrides": [change]})));
    let changing_runs = || fleet.helm_runs().into_iter().skip(16).collect::<Vec<_>>();

    const COUNTS: &str = "clusters: 4 to install, 6 to upgrade, 3 to remove, 7 unchanged";
    let (stored, plan) = (fleet.get(SERVICE), fleet.plan(spec.clone(), ""));
    assert_mentions(
        &plan.stdout,
        &[
            COUNTS,
            "Upgrade web 1.0.0 on c03\n  ConfigMap c03",
            "+  message: new",
            "Remove web 1.0.0 on c00",
            "Install web 1.0.0 on c19",
        ],
    );
    assert_mentions(
        &fleet.plan(spec.clone(), "--summary").stdout,
        &["Upgrade web 1.0.0 on c03, c04, c05, c06, c07, c08\n"],
    );
    for command in ["apply --dry-run=server", "diff"] {
        let kubectl =
            fleet.hub.plane.kubectl(&format!("{command} --server-side --force-conflicts -f - -n {}", fleet.namespace));
        assert_mentions(&kubectl.stdin(&file_of(spec.clone())).run().stderr, &[COUNTS]);
    }
    assert_eq!((plan.code, fleet.get(SERVICE), changing_runs().len()), (Some(1), stored, 0));

    fleet.apply(SERVICE, spec.clone());
    fleet.await_ready(SERVICE);
    until("the removals", || fleet.names("cad").len() == 17);
    let runs = changing_runs();
    assert_eq!(
        ["install", "upgrade", "uninstall"].map(|verb| runs.iter().filter(|run| run.starts_with(verb)).count()),
        [4, 6, 3]
    );
    assert_eq!(fleet.plan(spec, "").code, Some(0));
}

#[test]
fn equal_diffs_are_grouped_secrets_are_masked_and_escape_codes_are_not_passed_on() {
    let fleet = Fleet::new().of(1);
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: {{ .Values.image | sha256sum | quote }}}";
    let chart = fleet.chart("1.0.0", &[("templates/secret.yaml", secret)]);
    let spec = |source: &str| {
        Fleet::service_spec(
            json!(
                [fleet.helm("web", with(chart.clone(), json!({"valuesFrom": [{"kind": "Secret", "name": source}]})))]
            ),
            json!({}),
        )
    };
    let hostile = fleet.chart("2.0.0", &[("templates/fail.yaml", "{{ fail \"\\x1b[2Jgotcha\" }}")]);
    fleet.secret("old", json!({"values.yaml": "{message: hunter-old, image: wombat-1}"}));
    fleet.secret("new", json!({"values.yaml": "{message: falcon-new, image: quokka-2}"}));
    fleet.apply(SERVICE, spec("old"));
    fleet.await_ready(SERVICE);
    fleet.delete("secret/old");
    (1..3).for_each(|index| fleet.join(index, "missing"));

    let plan = fleet.plan(spec("new"), "").stdout;
    assert_mentions(
        &plan,
        &[
            "Upgrade web 1.0.0 on c00",
            "(hidden, before)",
            "(hidden, after)",
            "[redacted]",
            "Install web 1.0.0 on c01, c02\n",
        ],
    );
    assert!(["hunter", "wombat", "falcon", "quokka"].iter().all(|secret| !plan.contains(secret)), "{plan}");

    let plan = fleet.plan(Fleet::service_spec(json!([fleet.helm("web", hostile)]), json!({})), "");
    assert!(plan.code == Some(2) && plan.stdout.contains("gotcha") && !plan.stdout.contains('\x1b'), "{plan:?}");
}

#[test]
fn a_template_error_is_named_and_a_plan_needs_the_callers_rights() {
    let fleet = Fleet::new().of(2);
    let spec = Fleet::service_spec(
        json!([fleet.web(json!({"valuesTemplate": "a: {{ .Cluster.spec.vars.missing }}"}))]),
        json!({}),
    );
    let dry_run = fleet
        .hub
        .plane
        .kubectl(&format!("apply --dry-run=server -f - -n {}", fleet.namespace))
        .stdin(&file_of(spec.clone()))
        .run();
    assert_mentions(&dry_run.stderr, &["it would fail on c00, c01: web: valuesTemplate", "missing"]);
    assert_eq!(fleet.plan(spec.clone(), "").code, Some(2));
    assert_mentions(&fleet.plan(with(spec.clone(), json!({"componnets": []})), "").stderr, &["componnets"]);

    let home = outfitter_lab::Scratch::new("alice");
    let as_alice = fleet.plan(
        spec,
        &format!("--kubeconfig {}", home.write("config", fleet.hub.plane.kubeconfig_with_token("alice")).display()),
    );
    assert!(as_alice.code == Some(2) && as_alice.stderr.contains("\"alice\" cannot"), "{as_alice:?}");
    assert_eq!(fleet.names("msvc"), [""; 0]);
}
