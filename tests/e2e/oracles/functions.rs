use outfitter_plan::Scope;
use serde_json::{from_value, json};

use super::{printed, printer, template};

/// One on each line. A line without braces is a pipeline.
const CASES: &str = include_str!("functions.txt");
const SHARED: &str = r#"{{ define "shared" }}<{{ . }}>{{ end }}"#;

#[test]
fn each_function_gives_what_it_gives_in_helm() {
    let cases = CASES.lines().filter(|line| !line.is_empty());
    let cases = Vec::from_iter(
        cases.map(|line| if line.starts_with("{{") { line.into() } else { format!("{{{{ {line} }}}}") }),
    );
    let output = template(
        &printer(&Vec::from_iter(cases.iter().map(String::as_str))).file("templates/_shared.tpl", SHARED),
        b"",
        "",
    );
    let expected = printed(&output);
    assert_eq!(expected.len(), cases.len(), "{}", output.stderr);

    let scope = Scope::new(&from_value(json!({"metadata": {}, "spec": {}})).unwrap(), None);
    let differs = |(case, expected): (&String, &String)| {
        let ours = scope.render("case", &format!("{SHARED}{case}")).map_err(|cause| cause.message);
        (ours.as_ref() != Ok(expected)).then(|| format!("{case}\n  helm: {expected:?}\n  ours: {ours:?}\n"))
    };
    let differences: String = cases.iter().zip(&expected).filter_map(differs).collect();
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn every_function_of_the_manual_has_a_case() {
    let manual = include_str!("../../../docs/templates.md");
    let listed = manual.split("\n\n").find(|table| table.starts_with("| For |")).unwrap().split('`').skip(1).step_by(2);
    let is_missing = |name: &&str| !CASES.split(|next: char| !next.is_alphanumeric()).any(|word| word == *name);
    assert_eq!(Vec::from_iter(listed.filter(is_missing)), [""; 0]);
}
