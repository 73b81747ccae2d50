//! The layout of the source: which crate may use which, and that no two sibling modules use each other.
#![cfg(test)]

mod cases;
mod cycles;
mod layers;
mod modules;
mod paths;
mod resolve;
mod workspace;

#[test]
fn no_two_sibling_modules_use_each_other() {
    let root = workspace::root();
    let read = |file: &std::path::Path| std::fs::read_to_string(root.join(file)).ok();
    let targets = workspace::members().into_iter().flat_map(|member| member.targets);
    let cycles = targets.flat_map(|target| cycles::find(&modules::load(&target, &read)));
    let cycles: Vec<_> = cycles.map(|cycle| cycle.to_string()).collect();
    assert!(cycles.is_empty(), "sibling modules use each other:\n\n{}", cycles.join("\n"));
}

#[test]
fn crates_use_only_the_layers_below_them() {
    let violations = layers::violations(&workspace::members());
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}
