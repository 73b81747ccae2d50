//! YAML as Helm and kubectl read it. They have a port of libyaml, and their own rules for scalars, keys and merges.

mod reader;
mod scalar;

use std::{fmt::Write, io::BufRead};

use serde_json::Value;

use self::reader::Reader;
pub use self::scalar::float_text;
use crate::json;

const MEMORY_LIMIT: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum YamlError {
    /// `why` has nothing of the text, which may be secret.
    #[error("it is not valid YAML{}: {why}", line.map(|line| format!(" at line {line}")).unwrap_or_default())]
    Invalid { why: &'static str, line: Option<u64> },
    #[error("it would take too much memory")]
    TooLarge,
}

/// Every document that is not empty.
pub fn documents(text: &[u8]) -> Result<Vec<Value>, YamlError> {
    documents_within(text, &mut { MEMORY_LIMIT })
}

/// The same, in at most `budget` bytes of memory, which it takes off that.
pub fn documents_within(text: &[u8], budget: &mut usize) -> Result<Vec<Value>, YamlError> {
    let text = decode(text).ok_or(YamlError::Invalid { why: "it is neither UTF-8 nor UTF-16", line: None })?;
    if let Some(objects) = json::objects(&text) {
        return Ok(objects);
    }
    let (text, mut all) = (tidy(&text), Vec::new());
    let mut reader = Reader::new(text.as_bytes(), budget);
    while let Some(document) = reader.document()? {
        all.extend(Some(document).filter(|document| !document.is_null()));
    }
    Ok(all)
}

/// The documents of what Helm has rendered, with `None` for each that cannot be read. Helm reads each by itself, and not
/// past its end.
pub fn rendered(text: &str) -> Result<Vec<Option<Value>>, YamlError> {
    let (text, mut budget, mut all) = (tidy(text), MEMORY_LIMIT, Vec::new());
    for part in text.strip_suffix('\n').unwrap_or(&text).split("\n---") {
        match Reader::new(format!("{part}\n").as_bytes(), &mut budget).document() {
            Ok(None | Some(Value::Null)) => {}
            Err(YamlError::TooLarge) => return Err(YamlError::TooLarge),
            outcome => all.push(outcome.ok().flatten()),
        }
    }
    Ok(all)
}

/// The first document of a stream of any length, without the entries beside `path`, and with each scalar as it is written.
pub fn pick(stream: impl BufRead, path: &[&str]) -> Result<Value, YamlError> {
    let mut budget = MEMORY_LIMIT;
    Reader::new(std::io::Read::chain(stream, &b"\n"[..]), &mut budget).pick(path)
}

/// JSON that is YAML too, which has no place for some characters and takes others for the end of a line.
pub fn to_text(value: &Value) -> String {
    let mut text = String::new();
    for next in value.to_string().chars() {
        match next {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                _ = write!(text, "\\u{:04x}", u32::from(next));
            }
            _ => text.push(next),
        }
    }
    text
}

/// For people. It reads back as the same value, and has no character that could steer a terminal.
pub fn to_block(value: &Value) -> String {
    let is_true = |text: &String| {
        !text.contains(|next: char| next.is_control() && !"\n\t".contains(next))
            && documents(text.as_bytes()).is_ok_and(|read| read == [value.clone()])
    };
    serde_saphyr::to_string(value).ok().filter(is_true).unwrap_or_else(|| format!("{}\n", to_text(value)))
}

/// Windows tools write a byte order mark, and some write UTF-16.
fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.into()).ok(),
    }
}

/// Kubernetes reads by lines. So each has an end, files that were joined may each have a byte order mark, and a comment may
/// touch a separator.
fn tidy(text: &str) -> String {
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}'));
    let lines = lines.map(|line| if line.starts_with("---#") { "---" } else { line });
    scalar::hide_escaped_quotes(&lines.flat_map(|line| [line, "\n"]).collect::<String>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_are_read_as_people_save_them() {
        let text = "\u{feff}# note\r\na: 1\r\na: on\r\nb: |\r\n  x\r\n  y\r\n---# empty\r\n---\r\n\u{feff}8: 0755\r\nbig: 9007199254740993";
        let expected = [json!({"a": true, "b": "x\ny\n"}), json!({"8": 493, "big": 9_007_199_254_740_993_i64})];
        assert_eq!(documents(text.as_bytes()).unwrap(), expected);
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(documents(&utf16).unwrap(), expected);
        assert_eq!(documents(b"{\"a\": \"\\ud83d\\ude00\"}\n{}").unwrap(), [json!({"a": "😀"}), json!({})]);
    }

    #[test]
    fn an_error_gives_the_line_and_none_of_the_text() {
        for text in ["*hunter2", "[!hunter2, a]", "\"hunter2\\", "!!int hunter2", "{[hunter2]: 1}", "hunter2: a"] {
            let error = documents(format!("a: 1\nb: {text}").as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with("it is not valid YAML at line") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn what_grows_without_bound_is_refused() {
        let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        let deepening: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        for (text, expected) in [
            (format!("a0: &a0 {}\n{doubling}", "x".repeat(100_000)), "memory"),
            (format!("a0: &a0 x\n{deepening}"), "nest"),
            ("[".repeat(100_000), "nest"),
        ] {
            assert!(documents(text.as_bytes()).unwrap_err().to_string().contains(expected));
        }
    }

    #[test]
    fn one_odd_document_of_a_rendering_leaves_the_others() {
        let text = "---\n# Source: a\n  a: |+\n    x\nignored\n---\n[\n---\n# empty\n---\nb: |\n  y";
        assert_eq!(rendered(text).unwrap(), [Some(json!({"a": "x\n"})), None, Some(json!({"b": "y\n"}))]);
    }

    #[test]
    fn every_character_survives_being_written() {
        let value = json!({"a": (0..0x11000).filter_map(char::from_u32).collect::<String>()});
        assert_eq!(documents(format!("# Not JSON.\n{}", to_text(&value)).as_bytes()).unwrap(), [value]);
    }
}
