//! The functions of Sprig and Helm that templates may use. docs/templates.md lists them.

mod encoding;
mod lists;
mod logic;
mod maps;
mod numbers;
mod patterns;
mod text;

use std::sync::{Arc, LazyLock};

use gotmpl::{Template, TemplateError, Value};

pub(super) use self::maps::with_entry;
use super::OUTPUT_LIMIT;

type Outcome<T = Value> = Result<T, String>;
type Functions = &'static [(&'static str, fn(&[Value]) -> Outcome)];

/// Those of Go's own functions that are allowed, and Helm's two that run a template.
const OTHERS: [&str; 18] = [
    "and", "eq", "ge", "gt", "include", "index", "le", "len", "lt", "ne", "not", "or", "print", "printf", "println",
    "slice", "tpl", "urlquery",
];
const TOO_LARGE: &str = "the result is too large";

fn all() -> impl Iterator<Item = &'static (&'static str, fn(&[Value]) -> Outcome)> {
    [encoding::ALL, lists::ALL, logic::ALL, maps::ALL, numbers::ALL, patterns::ALL, text::ALL].into_iter().flatten()
}

/// The name by which the engine knows a function. `mustMerge` is `merge`, since here every function fails on a fault.
pub(super) fn find(name: &str) -> Option<&'static str> {
    let fits =
        |known: &&str| *known == name || name.strip_prefix("must").is_some_and(|rest| rest.eq_ignore_ascii_case(known));
    OTHERS.into_iter().chain(all().map(|(known, _)| *known)).find(fits)
}

/// It has every function that needs nothing but its arguments.
pub(super) fn engine() -> Template {
    static ENGINE: LazyLock<Template> = LazyLock::new(|| {
        all().fold(Template::new(""), |template, &(name, function)| {
            let own_words = ["required", "fail"].contains(&name);
            template.func(name, move |args| {
                function(args)
                    .map_err(|why| TemplateError::Exec(if own_words { why } else { format!("{name}: {why}") }))
            })
        })
    });
    ENGINE.clone()
}

fn take<const N: usize>(args: &[Value]) -> Outcome<&[Value; N]> {
    args.try_into().map_err(|_| format!("it takes {N} arguments, and got {}", args.len()))
}

fn first_and_rest(args: &[Value]) -> Outcome<(&Value, &[Value])> {
    args.split_first().ok_or_else(|| "it takes at least one argument".into())
}

fn texts<const N: usize>(args: &[Value]) -> Outcome<[String; N]> {
    take(args).map(|values| values.each_ref().map(Value::to_string))
}

fn string(text: impl AsRef<str>) -> Value {
    Value::String(text.as_ref().into())
}

fn map<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
    Value::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect()))
}

fn list(items: impl IntoIterator<Item = Value>) -> Outcome {
    let items: Arc<[Value]> = items.into_iter().take(OUTPUT_LIMIT / 8 + 1).collect();
    if items.len() > OUTPUT_LIMIT / 8 { Err(TOO_LARGE.into()) } else { Ok(Value::List(items)) }
}

fn integer(value: &Value) -> Outcome<i64> {
    match value {
        Value::Float(number) => Ok(*number as i64),
        Value::Bool(truth) => Ok((*truth).into()),
        other => other.to_string().trim().parse().map_err(|_| format!("{:?} is not an integer", other.to_string())),
    }
}

fn count(value: &Value) -> Outcome<usize> {
    integer(value)?.try_into().map_err(|_| format!("{value} is negative"))
}

/// Makes a string that has `count` insertions of `size` bytes, unless that is too much.
fn bounded(size: usize, count: usize, make: impl FnOnce() -> String) -> Outcome {
    if size.saturating_mul(count) > OUTPUT_LIMIT { Err(TOO_LARGE.into()) } else { Ok(string(make())) }
}

/// Whole numbers become Go's `int`, so that they compare with literals.
pub(super) fn from_json(value: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Nil,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or_default()), Value::Int)
        }
        Json::String(text) => string(text),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(fields) => map(fields.iter().map(|(key, value)| (key.as_str(), from_json(value)))),
    }
}

fn to_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Nil | Value::Function(_) => serde_json::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => (&**text).into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(fields) => fields.iter().map(|(key, value)| (&**key, to_json(value))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_manual_lists_every_function_and_no_other() {
        let manual = include_str!("../../../../docs/templates.md");
        let table = manual.split("\n\n").find(|table| table.starts_with("| For |")).unwrap();
        let listed: BTreeSet<_> = table.split('`').skip(1).step_by(2).collect();
        let known: BTreeSet<_> = all().map(|(name, _)| *name).chain(OTHERS).collect();
        assert_eq!(Vec::from_iter(listed.symmetric_difference(&known)), [&""; 0]);
    }
}
