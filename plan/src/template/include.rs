//! Helm's `include` and `tpl`, which run a template from within a pipeline.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicUsize, Ordering},
};

use gotmpl::{Template, TemplateError, Value};

use super::{
    compile::{BODY, add_source, execute},
    stack::with_stack_for,
};

const NESTING_LIMIT: usize = 32;
const CALL_LIMIT: usize = 10_000;

#[derive(Default)]
struct Calls {
    open: AtomicUsize,
    made: AtomicUsize,
}

/// `whole` is what `template` will be once it is complete.
pub(super) fn install(template: Template, whole: &Weak<Template>) -> Template {
    type Run = fn(&Template, &str, &Value) -> Result<String, String>;
    let functions: [(&str, Run); 2] = [
        ("include", |whole, name, data| with_stack_for("", || execute(whole, name, data))),
        ("tpl", |whole, source, data| {
            with_stack_for(source, || execute(&add_source(whole.clone(), source)?, BODY, data))
        }),
    ];
    let calls = Arc::new(Calls::default());
    functions.into_iter().fold(template, |template, (name, run)| {
        let (whole, calls) = (whole.clone(), calls.clone());
        template.func(name, move |arguments| {
            let [open, made] = [&calls.open, &calls.made].map(|count| count.fetch_add(1, Ordering::Relaxed));
            let outcome = match (whole.upgrade(), arguments) {
                _ if open >= NESTING_LIMIT || made >= CALL_LIMIT => Err(format!("{name} is past its recursion limit")),
                (Some(whole), [Value::String(text), data]) => run(&whole, text, data),
                _ => Err(format!("{name} takes a string and a value")),
            };
            calls.open.fetch_sub(1, Ordering::Relaxed);
            outcome.map(|text| Value::String(text.into())).map_err(TemplateError::Exec)
        })
    })
}
