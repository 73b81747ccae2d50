//! `${NAME}` and its forms, as Flux reads them.

use std::collections::BTreeMap;

use regex::Regex;

const DEPTH_LIMIT: usize = 16;
const MALFORMED: &str = "it has a ${ that is no variable; write $${ to keep it";

/// Its errors name variables, and have nothing of the text or of a value.
pub(super) struct Expander<'a> {
    pub(super) values: &'a BTreeMap<String, String>,
    /// How many more bytes variables may add.
    pub(super) budget: usize,
}

impl Expander<'_> {
    pub(super) fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut out = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            out += before;
            text = rest;
            match eat(&mut text, &["{", "$"]) {
                Some("{") => out += &self.variable(&mut text, 0)?,
                _ => out.push('$'),
            }
        }
        Ok(out + text)
    }

    /// From after `${` to after its `}`.
    fn variable(&mut self, text: &mut &str, depth: usize) -> Result<String, String> {
        let is_length = eat(text, &["#"]).is_some();
        let (name, rest) =
            text.split_at(text.find(|next: char| !next.is_alphanumeric() && next != '_').ok_or(MALFORMED)?);
        *text = rest;
        if name.is_empty() || depth > DEPTH_LIMIT {
            return Err(MALFORMED.into());
        }
        const OPERATORS: [&str; 18] =
            [":=", ":-", ":?", ":+", "=", ":", ",,", ",", "^^", "^", "//", "/#", "/%", "/", "##", "#", "%%", "%"];
        let operator = eat(text, if is_length { &[] } else { &OPERATORS }).unwrap_or_default();
        let (first, second) = match operator {
            "" | "," | ",," | "^" | "^^" => Default::default(),
            ":" => (self.argument(text, ":}", false, depth)?, self.after(text, ":", false, depth)?),
            "/" | "//" | "/#" | "/%" => (self.argument(text, "/", true, depth)?, self.after(text, "/", true, depth)?),
            _ => (self.argument(text, "}", false, depth)?, None),
        };
        eat(text, &["}"]).ok_or(MALFORMED)?;
        let has_default = OPERATORS[..5].contains(&operator);
        let value = match self.values.get(name) {
            Some(value) if !has_default || !value.is_empty() => value,
            _ if has_default => return Ok(first),
            _ => return Err(format!("the variable {name} is not set")),
        };
        let growth = second
            .as_ref()
            .map_or(0, |with| with.len() * if operator == "//" { value.matches(&first).count() } else { 1 });
        self.budget = self.budget.checked_sub(value.len() + growth).ok_or("its variables add too much text")?;
        Ok(if is_length { value.len().to_string() } else { apply(operator, value, &first, second.as_deref()) })
    }

    fn after(
        &mut self,
        text: &mut &str,
        separator: &str,
        has_escapes: bool,
        depth: usize,
    ) -> Result<Option<String>, String> {
        eat(text, &[separator]).map(|_| self.argument(text, "}", has_escapes, depth)).transpose()
    }

    /// Up to one of `ends`.
    fn argument(&mut self, text: &mut &str, ends: &str, has_escapes: bool, depth: usize) -> Result<String, String> {
        let mut out = String::new();
        loop {
            match eat(text, if has_escapes { &["${", "$$", "\\/", "\\\\"] } else { &["${"] }) {
                Some("${") => out += &self.variable(text, depth + 1)?,
                Some(escape) => out += &escape[1..],
                None => match text.chars().next().ok_or(MALFORMED)? {
                    next if ends.contains(next) => return Ok(out),
                    next => {
                        out.push(next);
                        *text = &text[next.len_utf8()..];
                    }
                },
            }
        }
    }
}

/// Takes off the first of `tokens` that the text begins with.
fn eat<'t>(text: &mut &str, tokens: &[&'t str]) -> Option<&'t str> {
    let token = tokens.iter().find(|token| text.starts_with(**token))?;
    *text = &text[token.len()..];
    Some(token)
}

fn apply(operator: &str, value: &str, first: &str, second: Option<&str>) -> String {
    let (head, tail) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    let (with, replacement) = (second.unwrap_or_default(), second.filter(|with| !with.is_empty()));
    let changed = match operator {
        "," => Some(in_case(head, char::to_lowercase) + tail),
        "^" => Some(in_case(head, char::to_uppercase) + tail),
        ",," => Some(in_case(value, char::to_lowercase)),
        "^^" => Some(in_case(value, char::to_uppercase)),
        ":" => part(value, first, second),
        "/" => Some(value.replacen(first, with, 1)),
        "//" => Some(value.replace(first, with)),
        "/#" => value.strip_prefix(first).zip(replacement).map(|(rest, with)| format!("{with}{rest}")),
        "/%" => value.strip_suffix(first).zip(replacement).map(|(rest, with)| format!("{rest}{with}")),
        "#" => remainder(value, &format!("^{}(.*)$", glob(first, "*?"))),
        "##" => remainder(value, &format!("^{}(.*)$", glob(first, "*"))),
        "%" => remainder(value, &format!("^(.*){}$", glob(first, "*"))),
        "%%" => remainder(value, &format!("^(.*?){}$", glob(first, "*"))),
        _ => None,
    };
    changed.unwrap_or_else(|| value.into())
}

/// As in Go, a letter that would become several stays.
fn in_case<I: ExactSizeIterator<Item = char>>(text: &str, change: fn(char) -> I) -> String {
    let one = |letter| Some(change(letter)).filter(|changed| changed.len() == 1)?.next();
    text.chars().map(|letter| one(letter).unwrap_or(letter)).collect()
}

/// In bytes. A start below zero counts from the end.
fn part(value: &str, start: &str, length: Option<&str>) -> Option<String> {
    let start = match start.parse::<isize>().ok()? {
        start @ ..0 => value.len().saturating_add_signed(start),
        start => start.unsigned_abs(),
    };
    let length = length.map_or(Some(usize::MAX), |length| length.parse().ok())?;
    Some(String::from_utf8_lossy(&Vec::from_iter(value.bytes().skip(start).take(length))).into())
}

fn glob(pattern: &str, repetition: &str) -> String {
    let mut is_in_class = false;
    let translate = |next: char| match next {
        '*' => format!(".{repetition}"),
        '?' => ".".into(),
        '[' | ']' => {
            is_in_class = next == '[';
            next.into()
        }
        '^' | '-' if is_in_class => next.into(),
        _ => regex::escape(&next.to_string()),
    };
    pattern.chars().map(translate).collect()
}

fn remainder(value: &str, expression: &str) -> Option<String> {
    Some(Regex::new(&format!("(?s){expression}")).ok()?.captures(value)?[1].into())
}
