//! A status' copy of a revision. A large one is compressed, since the object has to hold the spec too.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::RevisionContent;

const PLAIN_LIMIT: usize = 256 << 10;
/// More than any object holds.
const UNPACKED_LIMIT: u64 = 3 << 20;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored<T> {
    Packed { gzip: String },
    Plain(T),
}

pub(crate) fn serialize<S: Serializer>(content: &Option<RevisionContent>, serializer: S) -> Result<S::Ok, S::Error> {
    let (json, mut packed) = (serde_json::to_vec(content).map_err(ser::Error::custom)?, Vec::new());
    if json.len() <= PLAIN_LIMIT {
        return content.serialize(serializer);
    }
    GzEncoder::new(&json[..], Compression::default()).read_to_end(&mut packed).map_err(ser::Error::custom)?;
    Stored::<()>::Packed { gzip: BASE64_STANDARD.encode(packed) }.serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<RevisionContent>, D::Error> {
    match Stored::deserialize(deserializer)? {
        Stored::Plain(content) => Ok(content),
        Stored::Packed { gzip } => {
            let (packed, mut json) = (BASE64_STANDARD.decode(gzip).map_err(de::Error::custom)?, Vec::new());
            GzDecoder::new(&packed[..]).take(UNPACKED_LIMIT).read_to_end(&mut json).map_err(de::Error::custom)?;
            serde_json::from_slice(&json).map_err(de::Error::custom)
        }
    }
}
