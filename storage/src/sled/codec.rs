//! Format 1 of a stored record: the revision (u64), the number of labels (u32), each label's name and value
//! (u32 length, then UTF-8), and the value to the end. Integers are big-endian.

use bytes::{Buf, BufMut, Bytes};

use crate::{Content, Record};

pub(super) fn encode(record: &Record) -> Vec<u8> {
    let Content { labels, value } = &record.content;
    let mut out = Vec::with_capacity(value.len() + 128);
    out.put_u64(record.revision);
    out.put_u32(labels.iter().len() as u32);
    for text in labels.iter().flat_map(|(name, value)| [name, value]) {
        out.put_u32(text.len() as u32);
        out.put_slice(text.as_bytes());
    }
    out.put_slice(value);
    out
}

/// `None` if the bytes are not a record.
pub(super) fn decode(key: &str, mut bytes: &[u8]) -> Option<Record> {
    let revision = bytes.try_get_u64().ok()?;
    let count = bytes.try_get_u32().ok()?;
    let labels = (0..count).map(|_| Some((text(&mut bytes)?, text(&mut bytes)?))).collect::<Option<_>>()?;
    Some(Record { key: key.into(), revision, content: Content { labels, value: Bytes::copy_from_slice(bytes) } })
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = bytes.try_get_u32().ok()?;
    str::from_utf8(bytes.split_off(..length as usize)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &[u8] = b"\0\0\0\0\0\0\x01\x02\0\0\0\x01\0\0\0\x03env\0\0\0\x04prod{}";

    #[test]
    fn format_1_is_pinned() {
        let content = Content { labels: [("env", "prod")].into_iter().collect(), value: Bytes::from_static(b"{}") };
        let record = Record { key: "k".into(), revision: 258, content };
        assert_eq!(encode(&record), FORMAT_1);
        assert_eq!(decode("k", FORMAT_1), Some(record));
    }

    #[test]
    fn a_truncated_header_is_refused() {
        for length in 0..FORMAT_1.len() - 2 {
            assert_eq!(decode("k", &FORMAT_1[..length]), None, "at {length} bytes");
        }
    }
}
