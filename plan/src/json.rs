//! JSON from outside. A tree takes up to a hundred times the memory of its text, so its size is reckoned first.

use serde_json::Value;

const MEMORY_LIMIT: usize = 128 << 20;
/// What a map, and an entry of a map or a list, take at most.
pub(crate) const MAP_BYTES: usize = 640;
pub(crate) const ENTRY_BYTES: usize = 64;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("it is not JSON")]
    Invalid,
    #[error("it would take more than {} MiB of memory", MEMORY_LIMIT >> 20)]
    TooLarge,
}

pub fn parse(text: &[u8]) -> Result<Value, JsonError> {
    if size_of_tree(text) > MEMORY_LIMIT {
        return Err(JsonError::TooLarge);
    }
    serde_json::from_slice(text).map_err(|_| JsonError::Invalid)
}

/// The objects, if the text is nothing but one or more of them.
pub(crate) fn objects(text: &str) -> Option<Vec<Value>> {
    if !text.trim_start().starts_with('{') || size_of_tree(text.as_bytes()) > MEMORY_LIMIT {
        return None;
    }
    serde_json::Deserializer::from_str(text).into_iter().map(|value| value.ok().filter(Value::is_object)).collect()
}

fn size_of_tree(text: &[u8]) -> usize {
    let (mut bytes, mut is_in_string, mut size) = (text.iter(), false, text.len());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{', false) => size += MAP_BYTES,
            (b'[', false) => size += 2 * ENTRY_BYTES,
            (b',', false) => size += ENTRY_BYTES,
            _ => {}
        }
    }
    size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_small_values_are_refused_and_the_same_text_in_a_string_is_not() {
        for (item, count) in [("0,", 3_000_000), ("{\"a\":0},", 300_000), ("[[[[0]]]],", 300_000)] {
            let list = format!("[{}0]", item.repeat(count));
            assert_eq!(parse(list.as_bytes()), Err(JsonError::TooLarge));
            assert_eq!(parse(Value::from(&*list).to_string().as_bytes()), Ok(list.into()));
        }
        assert_eq!(parse(b"[\"\\"), Err(JsonError::Invalid));
    }
}
