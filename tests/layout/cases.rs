//! The cycle check itself, on small sources.

use std::path::Path;

use crate::{
    cycles::{self, Cycle},
    modules,
};

fn cycles_of(files: &[(&str, &str)]) -> Vec<Cycle> {
    let read = |wanted: &Path| files.iter().find(|(file, _)| wanted == Path::new(file)).map(|it| it.1.to_owned());
    cycles::find(&modules::load(Path::new(files[0].0), &read))
}

fn names(source: &str) -> Vec<String> {
    cycles_of(&[("lib.rs", source)]).iter().map(Cycle::name).collect()
}

/// A crate in which `b` uses `a`, so that there is a cycle if `a` uses `b`.
fn pair(root: &str, a: &str) -> String {
    format!("{root} mod a {{ {a} }} mod b {{ use crate::a; pub struct Thing; pub fn run() {{}} fn hidden() {{}} }}")
}

#[test]
fn each_way_to_use_a_sibling_closes_a_cycle() {
    for (root, a) in [
        ("", "use crate::b::Thing;"),
        ("", "use crate::b;"),
        ("", "use crate::b::*;"),
        ("", "use crate::b::DeclaredByAMacro;"),
        ("", "use {std::fmt, super::{b::{self as other}}};"),
        ("", "fn f() { use crate::b::run; }"),
        ("", "fn f() { crate::b::run() }"),
        ("", "fn f() -> Vec<super::b::Thing> {}"),
        ("", "impl crate::b::Thing {}"),
        ("", "use crate as root; fn f() { root::b::run() }"),
        ("", "mod inner { use super::super::b::Thing; }"),
        ("", "fn f() { json!({\"key\": [crate::b::run()]}) }"),
        ("", "fn f() { vec![0..super::b::run()] }"),
        ("", "macro_rules! m { () => { $crate::b::run() } }"),
        ("", "m! { use crate::{b::Thing}; }"),
        ("", "#[serde(default = \"crate::b::run\")] struct S;"),
        ("", "#[arg(value_parser = crate::b::run)] struct S;"),
        ("", "#[cfg(not(test))] use crate::b::Thing;"),
        ("", "#[cfg(any(test, unix))] use crate::b::Thing;"),
        ("pub use b::Thing;", "use super::Thing;"),
        ("use self::b::Thing as Other;", "fn f() { crate::Other::new() }"),
        ("pub use b::*;", "use crate::Thing;"),
        ("pub use b::Thing;", "use super::*; fn f(_: Thing) {}"),
        ("pub use b::Thing;", "use super::*; fn f() { let Thing = g(); }"),
        ("pub use b::*;", "use super::*; fn f() { assert!(run()) }"),
        ("", "use super::*; fn b() { b::run() }"),
        ("#![cfg(test)]", "use crate::b::Thing;"),
    ] {
        assert_eq!(names(&pair(root, a)), ["a -> b -> a"], "{root} {a}");
    }
}

#[test]
fn tests_and_names_that_only_look_alike_close_none() {
    for (root, a) in [
        ("", ""),
        ("", "#[cfg(test)] use crate::b::Thing;"),
        ("", "#[cfg(test)] mod tests { use crate::b::Thing; }"),
        ("", "#[cfg(test)] mod in_a_file;"),
        ("", "#[cfg(all(unix, test))] fn f() { crate::b::run() }"),
        ("", "impl S { #[cfg(test)] fn f() { crate::b::run() } }"),
        ("", "fn f() { #[cfg(test)] crate::b::run(); }"),
        ("", "/// See [`crate::b::run`].\nfn f() { println!(\"crate::b::run\") }"),
        ("", "use other::b; fn f() { b::run(); ::b::run() }"),
        ("", "mod b { pub fn run() {} } fn f() { b::run() }"),
        ("struct Own;", "use super::Own;"),
        ("pub use b::*;", "use super::*;"),
        ("pub use b::*;", "use super::*; struct Thing; fn f(_: Thing) {}"),
        ("pub use b::*;", "use super::*; fn f(run: u8) { g(run); m!(b) }"),
        ("pub use b::*;", "use super::*; fn f() { m!(x.run(), S { run: 1 }) }"),
        ("pub use b::*; pub use c::*; mod c { pub fn hidden() {} }", "use crate::hidden;"),
    ] {
        assert_eq!(names(&pair(root, a)), [""; 0], "{root} {a}");
    }
}

#[test]
fn cycles_are_found_through_others_and_at_any_depth() {
    for (source, expected) in [
        ("mod a { use crate::b; } mod b { use crate::c; } mod c { use crate::a; }", &["a -> b -> c -> a"][..]),
        ("mod a { use crate::{b, c}; } mod b { use crate::c; } mod c {}", &[]),
        ("mod p { mod a { use super::b; } mod b { use crate::p::a; } }", &["p::a -> p::b -> p::a"]),
        ("mod p { pub mod x { use crate::q::y; } } mod q { pub mod y {} mod z { use crate::p; } }", &["p -> q -> p"]),
        ("mod p { use self::a::A; struct P; mod a { use super::P; pub struct A; } }", &[]),
        (
            "mod a { use crate::b::C; } mod b { pub use crate::c::C; use crate::a; } mod c { pub struct C; }",
            &["a -> b -> a"],
        ),
        (
            "pub use p::B; mod p { pub use b::B; mod a { use crate::B; } mod b { use super::a; pub struct B; } }",
            &["p::a -> p::b -> p::a"],
        ),
        (
            "mod a { use crate::b; } mod b { use crate::{a, c}; } mod c { use crate::b; }",
            &["a -> b -> a", "b -> c -> b"],
        ),
    ] {
        assert_eq!(names(source), expected, "{source}");
    }
}

#[test]
fn a_cycle_names_a_file_and_a_path_for_each_edge() {
    let cycles = cycles_of(&[
        ("src/lib.rs", "mod a; mod b; pub use b::Thing;"),
        ("src/a.rs", "mod inner;"),
        ("src/a/inner.rs", "use crate::Thing;"),
        ("src/b/mod.rs", "pub struct Thing; fn f() { super::a::run() }"),
    ]);
    assert_eq!(
        cycles.iter().map(Cycle::to_string).collect::<String>(),
        "a -> b -> a\n  a uses b in src/a/inner.rs: crate::Thing\n  b uses a in src/b/mod.rs: super::a::run\n"
    );
}
