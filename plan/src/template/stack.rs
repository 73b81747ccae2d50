//! The engine limits how deep blocks nest and how deep a template runs. It does not limit a chain of `else if`, for each link of
//! which its parser recurses.

/// Counts every link, since telling those of one chain would take a second parser.
const LINK_LIMIT: usize = 2000;
/// What one link takes at most, and what the engine's own limits allow for, in a build without optimisation.
const LINK_BYTES: usize = 16 << 10;
const BASE_BYTES: usize = 1 << 20;

/// Runs `work`, which parses, runs and drops the template, on a stack that holds the deepest that it could be.
pub(super) fn with_stack_for<T>(source: &str, work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    let is_link = |action: &&str| {
        let mut words = action.split(|next: char| !next.is_alphanumeric()).filter(|word| !word.is_empty());
        words.next() == Some("else") && matches!(words.next(), Some("if" | "with"))
    };
    let links = source.split("{{").skip(1).filter(is_link).count();
    if links > LINK_LIMIT {
        return Err(format!("it has more than {LINK_LIMIT} of `else if` and `else with`"));
    }
    let needed = BASE_BYTES + links * LINK_BYTES;
    stacker::maybe_grow(needed, 4 * needed, work)
}

#[cfg(test)]
mod tests {
    use crate::Scope;

    fn render(source: &str) -> Result<String, String> {
        let cluster = serde_json::from_value(serde_json::json!({"metadata": {}, "spec": {}})).unwrap();
        Scope::new(&cluster, None).render("field", source).map_err(|cause| cause.message)
    }

    #[test]
    fn the_deepest_templates_end_in_a_result_or_an_error() {
        let chain =
            |first: u8, links: usize| format!("{{{{if {first}}}}}x{}{{{{end}}}}", "{{- else if 0}}".repeat(links));
        let nested = |depth: usize| format!("{{{{{}1{}}}}}", "(not ".repeat(depth), ")".repeat(depth));
        assert_eq!([render(&chain(1, 2000)), render(&nested(40))], [Ok("x".into()), Ok("true".into())]);
        for (source, expected) in [
            (chain(0, 2000), "recursion limit"),
            (chain(1, 2400), "more than 2000"),
            (r#"{{define "a"}}{{if 1}}{{template "a"}}{{end}}{{end}}{{template "a"}}"#.into(), "recursion limit"),
            (nested(50_000), "depth"),
            ("{{if 1}}".repeat(50_000), "depth"),
        ] {
            let error = render(&source).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
