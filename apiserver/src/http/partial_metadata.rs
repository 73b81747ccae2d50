//! An object as a `PartialObjectMetadata`.

use std::io::Write;

use serde_json::value::RawValue;

use crate::object::Encoded;

pub(super) fn write_metadata(version: &str, object: &Encoded, out: &mut Vec<u8>) {
    #[derive(serde::Deserialize)]
    struct Partial<'a> {
        #[serde(borrow)]
        metadata: &'a RawValue,
    }
    let json = object.to_vec();
    let metadata = serde_json::from_slice::<Partial>(&json).map_or("{}", |partial| partial.metadata.get());
    let _ =
        write!(out, r#"{{"apiVersion":"meta.k8s.io/{version}","kind":"PartialObjectMetadata","metadata":{metadata}}}"#);
}
