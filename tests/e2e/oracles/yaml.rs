use outfitter_plan::{merge, yaml};
use serde_json::{Value, json};

use super::{printed, printer, template};

const SCALARS: &str = "81e4521 1e3 1E+3 1e400 .5 5. -.5e-1 +1 -0 0755 0o14 08 0x1F 0b11 -0x1 1_000 1__0 _1 1:30 1,000 0.1.2 \
    y Y yes Yes YES yEs n no on On OFF true True tRue ~ null Null NULL nULL 2001-12-14 2001-12-14T21:59:43Z = << 1.0 \
    123456789012345678901234567890 a#b a:b -a ?a :a 'it''s' \"x\"#c \"\\e\\0\\x41\\u00e9\\N\\_\\/\" \"\\'\" @a `a %a *a";

const DOCUMENTS: &[&str] = &[
    "a: \"x\"# c\nb: [1]# c",
    "a: 1\na: 2\nm: {x: 1}\nm: {y: 2}",
    "b: &b {x: 1, y: 1}\nafter: {<<: *b, x: 2}\nbefore: {x: 2, <<: *b}\nmany: {<<: [{x: 3}, *b]}",
    "a: &a 1\nb: &a 2\nc: *a",
    "1: a\ntrue: b\n1.50: c\n0x10: d\nno: e\n1e6: f",
    "~: a",
    "? [a]\n: b",
    "a: !!str 1\nb: !!int '2'\nc: !!float 3\nd: !custom x\ne: !!binary aGk=\nf: !!null ''\ng: !!set {x}\nh: ! 4",
    "a: |+\n  x\n\nb: >-\n  x\n  y\n\n   z\nc: |2\n    x\nd: |\n  no end",
    "a:\t1\nb: [1,\t2]\t\nc: x\ty",
    "a:\n\tb: 1",
    "a: {x: 1,\ny: [2,\n3,],}\nb: 'one\ntwo'",
    "a:\n- x\n-\n- - y\nb:",
    "%YAML 1.1\n---\na: 1",
    "---\n---\n# only a comment\n---\na: {x: 1}\n--- # more\na: {y: 2}\n...\n",
    "\u{feff}a: 1\r\nb: |\r\n  x\r\n  y\r\n",
    "a: 1\rb: 2",
    "a: \"x\u{85}y\"\nb: x\u{a0}y",
    "a: x\u{7f}",
    "{\"a\": \"\\u00e9\", \"b\": [1.0, 2e3],\n\t\"c\": null}",
    "{a: 1, b, c: }",
    "a: b: c",
    "",
];

/// Helm reads every number as a float.
fn as_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(as_floats).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, as_floats(field))).collect(),
        other => other,
    }
}

#[test]
fn a_values_file_that_helm_takes_means_the_same() {
    let chart = printer(&["{{ toJson .Values }}"]);
    let scalars = SCALARS.split_whitespace().map(|scalar| format!("a: [x]\nb:\n- {scalar}\n"));
    let mut differences = String::new();
    for text in scalars.chain(DOCUMENTS.iter().map(|text| (*text).to_owned())) {
        let helms = printed(&template(&chart, text.as_bytes(), ""))
            .pop()
            .map(|json| as_floats(serde_json::from_str(&json).unwrap()));
        let ours = yaml::documents(text.as_bytes()).ok().map(|documents| {
            let mut values = json!({});
            documents.into_iter().for_each(|document| merge(&mut values, document));
            as_floats(values)
        });
        if helms.is_some() && ours != helms {
            differences += &format!("{text:?}\n  helm: {}\n  ours: {}\n", json!(helms), json!(ours));
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn helm_gets_every_character_of_a_value() {
    let values = json!({"a": (0..0x2100).chain(0xfef0..0x10010).filter_map(char::from_u32).collect::<String>()});
    let output = template(&printer(&["{{ .Values.a }}"]), yaml::to_text(&values).as_bytes(), "");
    assert!(printed(&output) == [crate::text(&values["a"])], "{}", output.stderr);
}
