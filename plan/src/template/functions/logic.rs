//! Missing values, failures, types and versions.

use gotmpl::Value;

use super::{Functions, first_and_rest, map, string, take, texts};
use crate::{Range, Version};

pub(super) const ALL: Functions = &[
    ("default", |args| {
        first_and_rest(args)
            .map(|(fallback, given)| given.first().filter(|it| it.is_truthy()).unwrap_or(fallback).clone())
    }),
    ("empty", |args| take(args).map(|[value]| Value::Bool(!value.is_truthy()))),
    ("coalesce", |args| Ok(args.iter().find(|value| value.is_truthy()).cloned().unwrap_or(Value::Nil))),
    ("all", |args| Ok(Value::Bool(args.iter().all(Value::is_truthy)))),
    ("any", |args| Ok(Value::Bool(args.iter().any(Value::is_truthy)))),
    ("ternary", |args| take(args).map(|[yes, no, test]| if test.is_truthy() { yes } else { no }.clone())),
    ("required", |args| match take(args)? {
        [message, value] if matches!(value, Value::Nil) || value.as_str() == Some("") => Err(message.to_string()),
        [_, value] => Ok(value.clone()),
    }),
    ("fail", |args| take(args).and_then(|[message]| Err(message.to_string()))),
    ("kindOf", |args| take(args).map(|[value]| string(kind_and_type(value).0))),
    ("typeOf", |args| take(args).map(|[value]| string(kind_and_type(value).1))),
    ("kindIs", |args| take(args).map(|[kind, value]| Value::Bool(kind.as_str() == Some(kind_and_type(value).0)))),
    ("typeIs", |args| take(args).map(|[name, value]| Value::Bool(name.as_str() == Some(kind_and_type(value).1)))),
    ("deepEqual", |args| take(args).map(|[first, second]| Value::Bool(first == second))),
    ("deepCopy", |args| take(args).map(|[value]| value.clone())),
    ("semverCompare", |args| {
        let [range, version] = texts(args)?;
        Ok(Value::Bool(range.parse::<Range>()?.contains(&version.parse::<Version>()?)))
    }),
    ("semver", |args| {
        let [text] = texts(args)?;
        let version: Version = text.parse()?;
        let (numbers, prerelease, build) = version.parts();
        let numbers = ["Major", "Minor", "Patch"].into_iter().zip(numbers.map(|number| Value::Int(number as i64)));
        let words =
            [("Prerelease", prerelease), ("Metadata", build), ("Original", &text), ("String", &version.to_string())];
        Ok(map(numbers.chain(words.map(|(key, word)| (key, string(word))))))
    }),
];

fn kind_and_type(value: &Value) -> (&'static str, &'static str) {
    match value {
        Value::Nil => ("invalid", "<nil>"),
        Value::List(_) => ("slice", "[]interface {}"),
        Value::Map(_) => ("map", "map[string]interface {}"),
        other => (other.type_name(), other.type_name()),
    }
}
