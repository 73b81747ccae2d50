//! The parameters of an ApplicationSet's template. Each that differs by cluster becomes a mark, which passes for text until
//! it is written as an action of Outfitter's templates.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::import::fields::{literal, text};

const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';

#[expect(clippy::unwrap_used, reason = "they are constant")]
static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [r"(?s)\{\{(.*?)\}\}", r#"(^|[\s(|])\.(\w+)((?:\.\w+)*)"#, "\u{e000}([0-9]+)\u{e001}"]
        .map(|text| Regex::new(text).unwrap())
});

#[derive(Default)]
pub(super) struct Parameters {
    /// The generator's own.
    values: Value,
    is_go: bool,
    /// What is between the braces, for each mark.
    actions: Vec<String>,
}

pub(super) fn varies(text: &str) -> bool {
    text.contains(OPEN)
}

fn of_cluster(name: &str) -> Option<&'static str> {
    match name {
        "name" | "nameNormalized" => Some(".Cluster.metadata.name"),
        "server" => Some(".Cluster.status.apiServer.url"),
        "metadata" => Some(".Cluster.metadata"),
        _ => None,
    }
}

impl Parameters {
    pub(super) fn new(values: Value, is_go: bool) -> Self {
        Self { values, is_go, actions: Vec::new() }
    }

    pub(super) fn mark(&mut self, value: &Value) -> Result<Value, String> {
        match value {
            Value::String(text) => self.mark_text(text, true).map(Into::into),
            Value::Array(all) => all.iter().map(|item| self.mark(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, field)| Ok((self.mark_text(key, true)?, self.mark(field)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }

    /// A generator's value may have parameters of the cluster in its turn.
    fn mark_text(&mut self, source: &str, has_values: bool) -> Result<String, String> {
        let (mut marked, mut end) = (String::new(), 0);
        for found in PATTERNS[0].captures_iter(source) {
            let (whole, inner) = (found.get_match(), &found[1]);
            marked += &source[std::mem::replace(&mut end, whole.end())..whole.start()];
            let name = inner.trim().trim_start_matches('.');
            marked += &match name
                .strip_prefix("values.")
                .and_then(|key| self.values.get(key))
                .filter(|_| has_values)
                .map(text)
            {
                Some(value) => self.mark_text(&value, false)?,
                None => match self.action(inner)? {
                    Some(action) => {
                        self.actions.push(action);
                        format!("{OPEN}{}{CLOSE}", self.actions.len() - 1)
                    }
                    None => whole.as_str().into(),
                },
            };
        }
        Ok(marked + &source[end..])
    }

    /// `None` if it is no parameter, and stays as text.
    fn action(&self, inner: &str) -> Result<Option<String>, String> {
        if !self.is_go {
            return Ok(match inner.trim().splitn(3, '.').collect::<Vec<_>>()[..] {
                ["metadata", map @ ("labels" | "annotations"), key] => {
                    Some(format!(" get .Cluster.metadata.{map} {key:?} "))
                }
                [name] if name != "metadata" => of_cluster(name).map(|field| format!(" {field} ")),
                _ => None,
            });
        }
        let mut unknown = None;
        let action = PATTERNS[1].replace_all(inner, |found: &Captures| {
            let field = match (&found[2], &found[3]) {
                ("values", key) => {
                    self.values.get(key.trim_start_matches('.')).map(|value| format!("{:?}", text(value)))
                }
                (name, rest) => of_cluster(name).map(|field| format!("{field}{rest}")),
            };
            format!("{}{}", &found[1], field.unwrap_or_else(|| unknown.insert(found[0].trim().to_owned()).clone()))
        });
        unknown.map_or_else(
            || Ok(Some(action.to_string())),
            |name| Err(format!("its template has {name}, which Outfitter's lack")),
        )
    }

    fn action_of(&self, mark: &Captures) -> &str {
        mark[1].parse().ok().and_then(|index: usize| self.actions.get(index)).map_or("", String::as_str)
    }

    pub(super) fn template(&self, marked: &str) -> String {
        PATTERNS[2].replace_all(&literal(marked), |mark: &Captures| format!("{{{{{}}}}}", self.action_of(mark))).into()
    }

    /// A pipeline that gives the text, and a regular expression for all that it can be.
    pub(super) fn expression(&self, marked: &str) -> (String, String) {
        let pieces = Vec::from_iter(PATTERNS[2].split(marked));
        let arguments = PATTERNS[2]
            .captures_iter(marked)
            .map(|mark| format!(" ({})", self.action_of(&mark).trim_matches([' ', '-'])));
        let format = Vec::from_iter(pieces.iter().map(|piece| piece.replace('%', "%%"))).join("%v");
        let pattern = Vec::from_iter(pieces.into_iter().map(regex::escape)).join(".*");
        (format!("printf {format:?}{}", String::from_iter(arguments)), format!("^{pattern}$"))
    }
}
