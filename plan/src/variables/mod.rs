//! Variables in objects and values.

mod expand;

use std::collections::BTreeMap;

use outfitter_api::{Cause, ConfigKind, Reason, ValuesSource};
use serde_json::Value;

use self::expand::Expander;
use crate::{Redactor, Scope, yaml};

/// Of all that variables add to one component.
const GROWTH_LIMIT: usize = 64 << 20;
/// As a label or an annotation, with the value `disabled`.
const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// It has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Variables {
    values: BTreeMap<String, String>,
    /// The names of those from Secrets.
    secret: Vec<String>,
}

/// All of them public.
impl FromIterator<(String, String)> for Variables {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(values: T) -> Self {
        Self {
            values: values.into_iter().map(|(name, value)| (name, value.replace('\n', ""))).collect(),
            secret: Vec::new(),
        }
    }
}

impl Variables {
    /// The content of each source is a map in JSON.
    pub fn new(
        inline: &BTreeMap<String, String>,
        sources: &[(ValuesSource, Vec<u8>)],
        scope: &Scope,
    ) -> Result<Self, Cause> {
        let (mut values, mut secret) = (Vec::new(), Vec::new());
        for (source, content) in sources {
            let found: BTreeMap<String, String> = serde_json::from_slice(content).unwrap_or_default();
            secret.extend(found.keys().filter(|_| source.kind == ConfigKind::Secret).cloned());
            values.extend(found);
        }
        for (name, template) in inline {
            values.push((name.clone(), scope.render(&format!("substitute.{name}"), template)?));
        }
        Ok(Self { secret, ..values.into_iter().collect() })
    }

    pub fn redactor(&self) -> Redactor {
        let mut redactor = Redactor::default();
        self.secret.iter().for_each(|name| redactor.add(self.values[name].as_bytes()));
        redactor
    }

    /// With other text in the place of each secret.
    pub(crate) fn disguised(&self) -> Self {
        let mut other = self.clone();
        other.values.extend(self.secret.iter().map(|name| (name.clone(), "\u{fffd}".into())));
        other
    }

    /// In each object that does not opt out.
    pub fn substitute_objects(&self, objects: &mut [Value]) -> Result<(), Cause> {
        let mut expander = Expander { values: &self.values, budget: GROWTH_LIMIT };
        for object in objects {
            let (kind, metadata) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]);
            let subject = format!("{kind} {}", metadata["name"].as_str().unwrap_or_default());
            if ["labels", "annotations"].iter().all(|map| metadata[map][OPT_OUT] != "disabled") {
                substitute(&mut expander, object).map_err(|failure| failure.within(&subject))?;
            }
        }
        Ok(())
    }

    pub fn substitute_values(&self, values: &mut Value) -> Result<(), Cause> {
        substitute(&mut Expander { values: &self.values, budget: GROWTH_LIMIT }, values)
            .map_err(|failure| failure.within("values"))
    }
}

struct Failure {
    pointer: String,
    why: String,
}

impl Failure {
    fn below(self, step: impl std::fmt::Display) -> Self {
        Self { pointer: format!("/{step}{}", self.pointer), ..self }
    }

    fn within(self, subject: &str) -> Cause {
        Cause::uncut(Reason::SubstitutionFailed, format!("{subject}, at {}: {}", self.pointer, self.why))
    }
}

fn substitute(expander: &mut Expander, value: &mut Value) -> Result<(), Failure> {
    let failed = |why| Failure { pointer: String::new(), why };
    match value {
        Value::String(text) if text.contains('$') => *value = typed(text, expander.expand(text).map_err(failed)?),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                substitute(expander, item).map_err(|failure| failure.below(index))?;
            }
        }
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields) {
                substitute(expander, &mut field).map_err(|failure| failure.below(&key))?;
                fields.insert(expander.expand(&key).map_err(failed)?, field);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
    Ok(())
}

/// Flux substitutes in the text of YAML. So a string that needs no quotes there can become a number, a list or null, or be
/// quoted by its variables. Any other text stays text.
fn typed(before: &str, after: String) -> Value {
    let needs_quotes = before.starts_with(|first| " !\"#%&'*,>@[]`{|}".contains(first))
        || before.ends_with([' ', ':'])
        || ["\n", "\t", ": ", " #"].iter().any(|part| before.contains(part));
    let is_value =
        !needs_quotes && before != after && !after.contains(" #") && !after.starts_with(['#', '&', '*', '!']);
    let parsed = is_value.then(|| yaml::documents(format!("key: {after}").as_bytes()).ok()?.pop()).flatten();
    match parsed.map(|mut map| map["key"].take()) {
        Some(value) if !value.is_string() || after.starts_with(['"', '\'']) => value,
        _ => after.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn substituted(text: &str) -> Result<Value, String> {
        let values = [("N", "3"), ("LIST", "[a, b]"), ("Q", "\""), ("ODD", "a: b #c\n"), ("BIG", &"x".repeat(1 << 20))];
        let (variables, mut values) =
            (Variables::from_iter(values.map(|(name, value)| (name.into(), value.into()))), json!({"a": [text]}));
        variables.substitute_values(&mut values).map(|()| values["a"][0].take()).map_err(|cause| cause.message)
    }

    #[test]
    fn a_result_has_the_type_that_flux_gives_it_and_text_stays_text() {
        for (text, expected) in [
            ("${N}", json!(3)),
            ("${LIST}", json!(["a", "b"])),
            ("${X:=true}", json!(true)),
            ("${X:=}", json!(null)),
            ("${Q}${N}${Q}", json!("3")),
            ("${N}\n", json!("3\n")),
            ("[${N}]", json!("[3]")),
            ("${ODD}", json!("a: b #c")),
            ("$${N} $N", json!("${N} $N")),
        ] {
            assert_eq!(substituted(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn an_error_gives_the_place_and_nothing_of_the_text() {
        for (text, expected) in [
            ("hunter2 ${X}", "the variable X is not set"),
            ("${hunter2", "it has a ${ that is no variable; write $${ to keep it"),
            (&"${X:=".repeat(10_000), "it has a ${ that is no variable; write $${ to keep it"),
            ("${BIG//x/${BIG}}", "its variables add too much text"),
        ] {
            assert_eq!(substituted(text), Err(format!("values, at /a/0: {expected}")));
        }
    }
}
