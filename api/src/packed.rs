//! Parts of a status that are compressed if they are large, since an object has little room.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
    ser,
};

const UNPACKED_LIMIT: u64 = 32 << 20;

fn pack<E: ser::Error>(json: &[u8]) -> Result<String, E> {
    let mut packed = Vec::new();
    GzEncoder::new(json, Compression::default()).read_to_end(&mut packed).map_err(E::custom)?;
    Ok(BASE64_STANDARD.encode(packed))
}

fn unpack<T: DeserializeOwned, E: de::Error>(text: &str) -> Result<T, E> {
    let (packed, mut json) = (BASE64_STANDARD.decode(text).map_err(E::custom)?, Vec::new());
    GzDecoder::new(&packed[..]).take(UNPACKED_LIMIT).read_to_end(&mut json).map_err(E::custom)?;
    serde_json::from_slice(&json).map_err(E::custom)
}

/// The objects of an inventory entry.
pub(crate) mod objects {
    use std::borrow::Cow;

    use schemars::JsonSchema;

    use super::*;
    use crate::ObjectRef;

    /// As many as `raw` and `template` can leave on record: 500 that are wanted, and 500 that are yet to be pruned.
    const PLAIN_LIMIT: usize = 1000;

    #[derive(Default, Serialize, Deserialize, JsonSchema)]
    #[serde(rename_all = "camelCase")]
    pub(crate) struct Stored<'a> {
        /// If it is neither, the objects, in the order in which they are applied.
        #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
        objects: Cow<'a, [ObjectRef]>,
        /// In the place of more than 1,000 `objects`: their JSON, compressed with gzip, in base64.
        #[serde(skip_serializing_if = "Option::is_none")]
        packed_objects: Option<String>,
    }

    pub(crate) fn serialize<S: Serializer>(objects: &[ObjectRef], serializer: S) -> Result<S::Ok, S::Error> {
        if objects.len() <= PLAIN_LIMIT {
            return Stored { objects: objects.into(), packed_objects: None }.serialize(serializer);
        }
        let packed = pack(&serde_json::to_vec(objects).map_err(ser::Error::custom)?)?;
        Stored { packed_objects: Some(packed), ..Stored::default() }.serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ObjectRef>, D::Error> {
        let Stored { objects, packed_objects } = Stored::deserialize(deserializer)?;
        packed_objects.map_or(Ok(objects.into_owned()), |packed| unpack(&packed))
    }
}
