//! `semver('1.2.3')`.

use cel::{
    Value,
    extractors::{Arguments, This},
    objects::Opaque,
};
use semver::{BuildMetadata, Version};

use super::{Declared, Functions, cast, failure, opaque};

/// Without build metadata, which no comparison counts.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Semver(Version);

pub(super) fn declare(functions: &mut Functions) -> Declared {
    functions.add_function("semver", |Arguments(arguments)| {
        parse(&arguments).map(opaque).ok_or_else(|| failure("semver", "it is not a version"))
    })?;
    functions.add_function("isSemver", |Arguments(arguments)| parse(&arguments).is_some())?;
    ["major", "minor", "patch"].into_iter().enumerate().try_for_each(|(index, name)| {
        functions.add_function(name, move |This(it)| {
            let Semver(version) = cast(&it)?;
            Ok([version.major, version.minor, version.patch][index] as i64)
        })
    })
}

fn parse(arguments: &[Value]) -> Option<Semver> {
    let version = match arguments {
        [Value::String(text)] | [Value::String(text), Value::Bool(false)] => Version::parse(text),
        [Value::String(text), Value::Bool(true)] => Version::parse(&normalized(text)),
        _ => return None,
    };
    Some(Semver(Version { build: BuildMetadata::EMPTY, ..version.ok()? }))
}

/// With three numbers, and without `v` and leading zeros.
fn normalized(text: &str) -> String {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let mut numbers: Vec<_> =
        core.split('.').map(|part| part.parse::<u64>().map_or(part.into(), |it| it.to_string())).collect();
    if rest.is_empty() && numbers.len() < 3 {
        numbers.resize(3, "0".into());
    }
    numbers.join(".") + rest
}

impl Opaque for Semver {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Semver"
    }
}
