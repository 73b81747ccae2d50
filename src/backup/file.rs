//! Format 1 of a backup: a line with the header, a line of JSON for each object, and a line with the SHA-256 of all that.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use sha2::{Digest, Sha256};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Header {
    /// The format.
    outfitter_backup: u32,
    pub(super) resource_version: String,
    pub(super) time: String,
    /// The UID of the hub's `kube-system`, which is the default installation id.
    #[serde(rename = "hubUID", skip_serializing_if = "Option::is_none")]
    pub(super) hub_uid: Option<String>,
}

impl Header {
    pub(super) fn new(resource_version: String, hub_uid: Option<String>) -> Self {
        Self {
            outfitter_backup: FORMAT,
            resource_version,
            time: format!("{:.0}", k8s_openapi::jiff::Timestamp::now()),
            hub_uid,
        }
    }
}

fn checksum_line(content: &[u8]) -> String {
    format!("{}\n", json!({"sha256": hex::encode(Sha256::digest(content))}))
}

pub(super) fn encode(header: &Header, objects: &[Box<RawValue>]) -> Result<Vec<u8>> {
    let mut out = serde_json::to_vec(header)?;
    out.push(b'\n');
    for object in objects {
        // In JSON a line break can only be padding.
        out.extend(object.get().bytes().filter(|byte| *byte != b'\n').chain([b'\n']));
    }
    out.extend(checksum_line(&out).bytes());
    Ok(out)
}

/// The header and each object's line, once the whole file has proved sound.
#[cfg(feature = "server")]
pub(super) fn decode(bytes: &[u8]) -> Result<(Header, Vec<&[u8]>)> {
    use anyhow::{Context, bail, ensure};

    let mut lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let first: serde_json::Value = lines.first().and_then(|line| serde_json::from_slice(line).ok()).unwrap_or_default();
    match first["outfitterBackup"].as_u64() {
        None => bail!("it does not begin as a backup of Outfitter does"),
        Some(format) => ensure!(
            format == u64::from(FORMAT),
            "it has backup format {format}, and this version of Outfitter reads format {FORMAT}"
        ),
    }
    let last = lines.pop().unwrap_or_default();
    ensure!(
        !lines.is_empty() && last == checksum_line(&bytes[..bytes.len() - last.len()]).as_bytes(),
        "it is damaged or cut short: its checksum does not match"
    );
    Ok((Header::deserialize(first).context("its header cannot be read")?, lines.split_off(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_and_every_changed_byte_is_refused() {
        let objects = [RawValue::from_string("{\"a\":\n1}".into()).unwrap()];
        let whole = encode(&Header::new("7".into(), None), &objects).unwrap();
        assert_eq!(decode(&whole).unwrap().1, [b"{\"a\":1}\n"]);
        for index in 0..whole.len() {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            assert!(decode(&whole[..index]).is_err() && decode(&changed).is_err(), "at byte {index}");
        }
        assert!(decode(b"{\"outfitterBackup\":2}\n").err().unwrap().to_string().contains("backup format 2"));
    }
}
