use std::collections::BTreeSet;

use outfitter_lab::Chart;
use outfitter_plan::{Manifest, merge};
use outfitter_sources::crds_in;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::template;

fn pick<'a>(random: &mut StdRng, choices: &'a str) -> &'a str {
    Vec::from_iter(choices.split('|')).choose(random).unwrap()
}

/// Switches at the places that conditions and tags name.
fn values(random: &mut StdRng) -> Value {
    let mut values = json!({});
    for _ in 0..random.random_range(0..5) {
        let path = pick(random, "on|a.on|b.on|x.on|a.a.on|a.b.on|x.x.on|global.on|tags.s|tags.t");
        let leaf = [json!(true), json!(false), json!(false), json!("false")].choose(random).unwrap().clone();
        merge(&mut values, path.rsplit('.').fold(leaf, |inner, key| json!({key: inner})));
    }
    values
}

/// Adds the chart at `folder`, with a CRD that is named after its place.
fn add(mut chart: Chart, folder: &str, name: &str, depth: usize, random: &mut StdRng) -> Chart {
    let mut dependencies = Vec::new();
    for child in ["a", "b"].into_iter().filter(|_| depth < 2) {
        chart = add(chart, &format!("{folder}charts/{child}/"), child, depth + 1, random);
        for alias in pick(random, "-|-|-|x|- x|").split_whitespace().filter(|alias| *alias == "-" || child == "a") {
            let key = if alias == "-" { child } else { alias };
            dependencies.push(json!({
                "name": child,
                "alias": alias.trim_matches('-'),
                "version": pick(random, "1.0.0|1.0.0|1.x|*|2.x"),
                "condition": pick(random, "|$.on|$.on|on|missing,$.on|$.on, global.on|global.on").replace('$', key),
                "tags": Vec::from_iter(pick(random, "||s|s t").split_whitespace()),
            }));
        }
    }
    let (is_old, file) = (random.random_bool(0.3), |path: &str| format!("{folder}{path}"));
    let mut definition = json!({"apiVersion": if is_old { "v1" } else { "v2" }, "name": name, "version": "1.0.0"});
    match (dependencies.is_empty(), is_old) {
        (true, _) => {}
        (false, true) => {
            chart = chart.file(&file("requirements.yaml"), &json!({"dependencies": dependencies}).to_string())
        }
        (false, false) => definition["dependencies"] = dependencies.into(),
    }
    let crd = json!({"apiVersion": "v1", "kind": "Marker", "metadata": {"name": format!("top-{}", folder.replace("charts/", "").replace('/', ""))}});
    chart
        .file(&file("Chart.yaml"), &definition.to_string())
        .file(&file("values.yaml"), &values(random).to_string())
        .file(&file("crds/crd.yaml"), &crd.to_string())
}

#[test]
fn the_subcharts_whose_crds_count_are_those_that_helm_enables() {
    let (mut outcomes, names) =
        (BTreeSet::new(), |objects: Vec<Manifest>| BTreeSet::from_iter(objects.into_iter().map(|it| it.id.name)));
    for seed in 0..120 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (chart, values) = (add(Chart::empty("top", "1.0.0"), "", "top", 0, random), values(random));
        let output = template(&chart, values.to_string().as_bytes(), "--include-crds");
        assert!(output.success, "seed {seed}: {}", output.stderr);
        let helms = names(Manifest::rendered(&output.stdout).unwrap().into_iter().flatten().collect());
        assert_eq!(names(crds_in(&chart.archive()[..], &values).unwrap()), helms, "seed {seed}");
        outcomes.insert(helms);
    }
    assert!(outcomes.len() > 10, "{outcomes:?}");
}
