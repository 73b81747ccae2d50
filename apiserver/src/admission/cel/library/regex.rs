//! `matches`, `find` and `findAll`, with Go's syntax.

use std::sync::LazyLock;

use cel::{
    Value,
    extractors::{Arguments, This},
};
use moka::sync::Cache;
use regex::Regex;

use super::{Declared, Functions, MATCHES, Outcome, Text, failure, no_overload};

const COMPILED_LIMIT: u64 = 64;

static COMPILED: LazyLock<Cache<String, Regex>> = LazyLock::new(|| Cache::new(COMPILED_LIMIT));

pub(super) fn declare(functions: &mut Functions) -> Declared {
    functions.add_function(MATCHES, |This(text): This<Text>, pattern: Text| Ok(compile(&pattern)?.is_match(&text)))?;
    functions.add_function("find", |This(text): This<Text>, pattern: Text| {
        Ok(Value::from(compile(&pattern)?.find(&text).map_or("", |found| found.as_str())))
    })?;
    functions.add_function("findAll", |This(text): This<Text>, Arguments(arguments)| {
        let (pattern, limit) = match arguments.as_slice() {
            [Value::String(pattern)] => (pattern, -1),
            [Value::String(pattern), Value::Int(limit)] => (pattern, *limit),
            _ => return Err(no_overload()),
        };
        let (pattern, limit) = (compile(pattern)?, limit.try_into().unwrap_or(usize::MAX));
        Ok(Value::from(Vec::from_iter(pattern.find_iter(&text).take(limit).map(|found| found.as_str()))))
    })
}

fn compile(pattern: &str) -> Outcome<Regex> {
    COMPILED.try_get_with_by_ref(pattern, || Regex::new(&from_go(pattern))).map_err(|error| failure("regex", error))
}

/// In Go, `\d`, `\s`, `\w` and `\b` are ASCII, `\Q` quotes, classes neither nest nor subtract, and a stray brace is text.
fn from_go(mut rest: &str) -> String {
    let (mut pattern, mut is_in_class) = (String::new(), false);
    while let Some(first) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let second = rest[first.len_utf8()..].chars().next();
        let (length, piece) = match (first, second) {
            ('\\', Some('Q')) => (through(r"\E"), regex::escape(rest[2..through(r"\E")].trim_end_matches(r"\E"))),
            ('\\', Some(class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W'))) => {
                let members = match class.to_ascii_lowercase() {
                    'd' => "0-9",
                    's' => r"\t\n\f\r ",
                    _ => "0-9A-Za-z_",
                };
                (2, format!("[{}{members}]", if class.is_uppercase() { "^" } else { "" }))
            }
            ('\\', Some(boundary @ ('b' | 'B'))) => (2, format!(r"(?-u:\{boundary})")),
            ('\\', Some('<' | '>')) => (2, rest[1..2].into()),
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => (through("}"), rest[..through("}")].into()),
            ('\\', Some(other)) => (1 + other.len_utf8(), format!(r"\{other}")),
            ('[', Some(':')) if is_in_class => (through(":]"), rest[..through(":]")].into()),
            ('[' | '&' | '~', _) if is_in_class => (1, format!(r"\{first}")),
            ('[', _) => {
                is_in_class = true;
                let opening = ["[^]", "[]"].into_iter().find(|opening| rest.starts_with(opening)).unwrap_or("[");
                (opening.len(), opening.into())
            }
            ('{', _) if !is_repetition(&rest[..through("}")]) => (1, r"\{".into()),
            _ => {
                is_in_class &= first != ']';
                (first.len_utf8(), first.into())
            }
        };
        pattern += &piece;
        rest = &rest[length..];
    }
    pattern
}

fn is_repetition(braced: &str) -> bool {
    let bounds = braced[1..].strip_suffix('}').unwrap_or_default();
    bounds.starts_with(|c: char| c.is_ascii_digit()) && bounds.chars().all(|c| c.is_ascii_digit() || c == ',')
}
