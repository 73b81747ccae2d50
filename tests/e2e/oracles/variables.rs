//! `${NAME}` and its forms, against `flux envsubst --strict`.

use outfitter_lab::{Command, Scratch, publishing_tool};
use outfitter_plan::Variables;
use serde_json::json;

const VALUES: [(&str, &str); 4] = [("A", "größe.tar.gz"), ("EMPTY", ""), ("PATHS", "a/b/a-b"), ("UP", "ABC")];
const CASES: &str = r"${A} $A $$A $${A} $$${A} $ ${UNSET} ${} ${A ${A-x} ${UNSET-x} ${A.b} ${#A} ${A^} ${A^^} ${UP,} ${UP,,} ${EMPTY^}
    ${UNSET:=x} ${UNSET=x} ${UNSET:-x} ${UNSET:=} ${EMPTY:=x} ${EMPTY=x} ${A:=x} ${A:+x} ${UNSET:?x} ${UNSET:=${UP}-${A}} ${A:=${UNSET}}
    ${UNSET:=a:b$c} ${UP:1} ${UP:1:1} ${UP:9} ${UP:1:9} ${UP:x} ${A#*.} ${A##*.} ${A%.*} ${A%%.*} ${A#x} ${A%.g?} ${PATHS#*/} ${PATHS##*/}
    ${PATHS%/*} ${UP#[A-B]} ${PATHS/a/x} ${PATHS//a/x} ${PATHS//a/} ${PATHS/#a/x} ${PATHS/%b/x} ${PATHS/%b/} ${PATHS//\//_} ${PATHS/a/${UP}}";

#[test]
fn each_form_gives_what_flux_gives() {
    let (home, variables) =
        (Scratch::new("envsubst"), Variables::from_iter(VALUES.map(|(name, value)| (name.into(), value.into()))));
    let differences = CASES.split_whitespace().filter_map(|case| {
        let flux =
            Command::isolated(&publishing_tool("flux"), home.path()).args("envsubst --strict --kubeconfig /dev/null");
        let theirs = VALUES
            .into_iter()
            .fold(flux, |flux, (name, value)| flux.env(name, value))
            .stdin(&format!("[{case}]"))
            .run();
        let (theirs, mut ours) = (theirs.success.then(|| json!(theirs.stdout.trim_end())), json!(format!("[{case}]")));
        let ours = variables.substitute_values(&mut ours).ok().map(|()| ours);
        (ours != theirs).then(|| format!("{case} gives {ours:?}, and for Flux {theirs:?}"))
    });
    assert_eq!(Vec::from_iter(differences), [""; 0]);
}
