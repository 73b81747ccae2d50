//! Signatures that cosign has made with a key. The transparency log is not asked.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use base64::prelude::{BASE64_STANDARD, Engine};
use outfitter_api::{Cause, Reason};
use outfitter_plan::json;
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use serde_json::Value;

use super::{
    client::local,
    credentials::Keys,
    registry::{Registry, digest_of},
};

const SIGNATURE_LIMIT: usize = 64;
const SIZE_LIMIT: u64 = 1 << 20;
const ALGORITHMS: [&dyn VerificationAlgorithm; 6] = [
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::ED25519,
    &signature::RSA_PKCS1_2048_8192_SHA256,
];

/// A text with its signature, and the manifest that it vouches for.
struct Claim {
    signed: Vec<u8>,
    signature: Vec<u8>,
    digest: String,
}

/// Fails unless one of `keys` has signed the manifest of this digest.
pub(crate) async fn verify(registry: &mut Registry<'_>, digest: &str, Keys(keys): &Keys) -> Result<(), Cause> {
    if keys.is_empty() {
        return Ok(());
    }
    let subject = &registry.client.subject;
    let keys = Vec::from_iter(keys.iter().flat_map(|pem| {
        SubjectPublicKeyInfoDer::pem_slice_iter(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)).flatten()
    }));
    if keys.is_empty() {
        return Err(subject.fails(Reason::InvalidCredentials, "no key of `verify` is a public key in PEM"));
    }
    let is_valid = |claim: &Claim| {
        let holds = |key: &[u8], algorithm| {
            UnparsedPublicKey::new(algorithm, key).verify(&claim.signed, &claim.signature).is_ok()
        };
        claim.digest == digest && keys.iter().any(|key| ALGORITHMS.into_iter().any(|algorithm| holds(key, algorithm)))
    };
    let mut why = "is not signed";
    for layer in signature_layers(registry, digest).await? {
        let Some(blob) = digest_of(&layer) else { continue };
        let content = tokio::fs::read(&registry.blob(&blob, SIZE_LIMIT).await?.path).await.map_err(local)?;
        match in_bundle(&content).or_else(|| in_annotation(&layer, content)) {
            Some(claim) if is_valid(&claim) => return Ok(()),
            Some(_) => why = "is signed, but by none of the keys",
            None => {}
        }
    }
    Err(subject.fails(Reason::VerificationFailed, format_args!("{digest} {why}")))
}

/// cosign 2 keeps them under a tag, and cosign 3 as bundles that refer to the manifest.
async fn signature_layers(registry: &mut Registry<'_>, digest: &str) -> Result<Vec<Value>, Cause> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let tagged = registry.manifest(&format!("{}.sig", digest.replace(':', "-"))).await?;
    let mut layers = tagged.map_or_else(Vec::new, |stored| items(&stored.body["layers"]));
    let referrers = registry.referrers(digest).await?.map_or_else(Vec::new, |index| items(&index.body["manifests"]));
    for listed in Vec::from_iter(referrers.iter().filter_map(digest_of).take(SIGNATURE_LIMIT)) {
        let is_bundle =
            |layer: &Value| layer["mediaType"].as_str().is_some_and(|media| media.contains("sigstore.bundle"));
        layers.extend(
            registry.manifest(&listed).await?.iter().flat_map(|stored| items(&stored.body["layers"])).filter(is_bundle),
        );
    }
    layers.retain(|layer| layer["size"].as_u64().is_some_and(|size| size <= SIZE_LIMIT));
    layers.truncate(SIGNATURE_LIMIT);
    Ok(layers)
}

fn decode(text: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.as_str()?).ok()
}

fn in_annotation(layer: &Value, payload: Vec<u8>) -> Option<Claim> {
    let digest = json::parse(&payload).ok()?["critical"]["image"]["docker-manifest-digest"].as_str()?.into();
    Some(Claim {
        signed: payload,
        signature: decode(&layer["annotations"]["dev.cosignproject.cosign/signature"])?,
        digest,
    })
}

/// An attestation of another kind, such as a scan's report, is no signature.
fn in_bundle(bundle: &[u8]) -> Option<Claim> {
    let envelope = &json::parse(bundle).ok()?["dsseEnvelope"];
    let (kind, payload) = (envelope["payloadType"].as_str()?, decode(&envelope["payload"])?);
    let statement =
        json::parse(&payload).ok().filter(|it| it["predicateType"] == "https://sigstore.dev/cosign/sign/v1")?;
    Some(Claim {
        signed: [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat(),
        signature: decode(&envelope["signatures"][0]["sig"])?,
        digest: format!("sha256:{}", statement["subject"][0]["digest"]["sha256"].as_str()?),
    })
}
