//! Format 1 of a stored value: the number of labels (u32), each label's name and value (u32 length, then UTF-8), the
//! value's length (u32), and the value as an LZ4 block. In sled the revision (u64) comes first. Integers are big-endian.

use bytes::{Buf, BufMut};

use crate::{Compressed, Content, Record};

pub(crate) const FORMAT: u32 = 1;

pub(crate) fn encode_record(record: &Record) -> Vec<u8> {
    encode_after(&record.revision.to_be_bytes(), &record.content)
}

pub(crate) fn encode_content(content: &Content) -> Vec<u8> {
    encode_after(&[], content)
}

fn encode_after(prefix: &[u8], content: &Content) -> Vec<u8> {
    let mut out = Vec::with_capacity(content.value.block().len() + 256);
    out.put_slice(prefix);
    out.put_u32(content.labels.iter().len() as u32);
    for text in content.labels.iter().flat_map(|(name, value)| [name, value]) {
        out.put_u32(text.len() as u32);
        out.put_slice(text.as_bytes());
    }
    out.put_u32(content.value.size() as u32);
    out.put_slice(content.value.block());
    out
}

pub(crate) fn decode_record(key: &str, mut bytes: &[u8]) -> Option<Record> {
    Some(Record { key: key.into(), revision: bytes.try_get_u64().ok()?, content: decode_content(bytes)? })
}

pub(crate) fn decode_content(mut bytes: &[u8]) -> Option<Content> {
    let count = bytes.try_get_u32().ok()?;
    let labels = (0..count).map(|_| Some((text(&mut bytes)?, text(&mut bytes)?))).collect::<Option<_>>()?;
    let size = bytes.try_get_u32().ok()? as usize;
    Some(Content { labels, value: Compressed::from_block(size, bytes)? })
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = bytes.try_get_u32().ok()?;
    str::from_utf8(bytes.split_off(..length as usize)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &[u8] = b"\0\0\0\0\0\0\x01\x02\0\0\0\x01\0\0\0\x03env\0\0\0\x04prod\0\0\0\x02\x20{}";

    #[test]
    fn format_1_is_pinned() {
        let content = Content { labels: [("env", "prod")].into_iter().collect(), value: Compressed::new("{}") };
        let record = Record { key: "k".into(), revision: 258, content };
        assert_eq!(encode_record(&record), FORMAT_1);
        assert_eq!(decode_record("k", FORMAT_1), Some(record));
    }

    #[test]
    fn a_truncated_record_is_refused() {
        for length in 0..FORMAT_1.len() {
            assert_eq!(decode_record("k", &FORMAT_1[..length]), None, "at {length} bytes");
        }
    }
}
