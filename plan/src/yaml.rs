//! YAML as Helm and Kubernetes read it: version 1.1, and the last of two equal keys counts.

use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

/// Enough for the largest CRDs and release manifests.
const NODE_LIMIT: usize = 750_000;
const ALIAS_EXPANSION_LIMIT: usize = 100_000;

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct YamlError {
    detail: String,
    line: Option<u64>,
}

impl YamlError {
    /// Says where the fault is, and repeats nothing of the text, which may be secret.
    pub fn without_content(&self) -> String {
        self.line.map_or("it is not valid YAML".into(), |line| format!("it is not valid YAML at line {line}"))
    }
}

fn options() -> Options {
    serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_EXPANSION_LIMIT },
        budget: serde_saphyr::budget! {
            max_depth: 100,
            max_nodes: NODE_LIMIT,
            max_events: 2 * NODE_LIMIT,
            max_documents: 10_000,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Every document that is not empty.
pub fn documents(text: &[u8]) -> Result<Vec<Value>, YamlError> {
    let text = decode(text).ok_or_else(|| YamlError { detail: "it is neither UTF-8 nor UTF-16".into(), line: None })?;
    let mut documents: Vec<Value> =
        serde_saphyr::from_str_multiple_with_options(&text, options()).map_err(|error| YamlError {
            line: error.location().map(|location| location.line()),
            detail: error.to_string(),
        })?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_are_read_as_people_save_them() {
        let text = "\u{feff}# note\r\na: 1\r\na: on\r\nb: |\r\n  x\r\n  y\r\n---\r\n# empty\r\n---\r\n8: 0755\r\nbig: 9007199254740993\r\n";
        let expected = [json!({"a": true, "b": "x\ny\n"}), json!({"8": 493, "big": 9_007_199_254_740_993_i64})];
        assert_eq!(documents(text.as_bytes()).unwrap(), expected);
        let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(documents(&utf16).unwrap(), expected);
    }

    #[test]
    fn a_discreet_error_gives_the_line_alone() {
        assert_eq!(documents(b"a: 1\nb: *hunter2\n").unwrap_err().without_content(), "it is not valid YAML at line 2");
    }
}
