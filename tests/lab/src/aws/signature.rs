//! Signature Version 4, checked without the library that makes it.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use http::Request;
use k8s_openapi::jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use sha2::{Digest, Sha256};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// What a request claims, and what its signature has to cover.
pub(super) struct Signed {
    pub(super) key_id: String,
    pub(super) region: String,
    pub(super) service: String,
    scope: String,
    date: String,
    canonical: String,
    signature: String,
}

/// The secret key that goes with a key id.
pub(super) fn secret_of(key_id: &str) -> String {
    format!("secret/of+{}", key_id.chars().rev().collect::<String>())
}

fn canonical(method: &str, url: &Url, headers: &[(&str, &str)], body: &[u8]) -> String {
    let encode = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let path: Vec<_> = url.path().split('/').map(encode).collect();
    let mut query: Vec<_> = url
        .query_pairs()
        .filter(|(key, _)| key != "X-Amz-Signature")
        .map(|(key, value)| (encode(&key), encode(&value)))
        .collect();
    query.sort();
    let query: Vec<_> = query.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let names: Vec<_> = headers.iter().map(|(name, _)| *name).collect();
    [method, &path.join("/"), &query.join("&"), &lines, &names.join(";"), &hex::encode(Sha256::digest(body))].join("\n")
}

impl Signed {
    fn new(credential: &str, date: &str, canonical: String, signature: &str) -> Option<Self> {
        let (key_id, scope) = credential.split_once('/')?;
        let [_, region, service, "aws4_request"] = scope.split('/').collect::<Vec<_>>()[..] else { return None };
        let [key_id, region, service, scope, date, signature] =
            [key_id, region, service, scope, date, signature].map(str::to_owned);
        Some(Self { key_id, region, service, scope, date, canonical, signature })
    }

    pub(super) fn of_request(request: &Request<Vec<u8>>) -> Option<Self> {
        let header = |name: &str| request.headers().get(name)?.to_str().ok();
        let fields = header("authorization")?.strip_prefix("AWS4-HMAC-SHA256 ")?.split(", ");
        let fields: BTreeMap<_, _> = fields.filter_map(|field| field.split_once('=')).collect();
        let headers: Option<Vec<_>> =
            fields.get("SignedHeaders")?.split(';').map(|name| Some((name, header(name)?))).collect();
        let url = Url::parse(&format!("http://host{}", request.uri().path_and_query()?)).ok()?;
        let canonical = canonical(request.method().as_str(), &url, &headers?, request.body());
        Self::new(fields.get("Credential")?, header("x-amz-date")?, canonical, fields.get("Signature")?)
    }

    /// A bearer token as the cluster of this name reads it. Nothing is dialled.
    pub(super) fn of_token(token: &str, cluster: &str) -> Option<Self> {
        let url = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.")?).ok()?;
        let url = Url::parse(str::from_utf8(&url).ok()?).ok()?;
        let query: BTreeMap<_, _> = url.query_pairs().collect();
        let canonical = canonical("GET", &url, &[("host", url.host_str()?), ("x-k8s-aws-id", cluster)], b"");
        let signed = Self::new(
            query.get("X-Amz-Credential")?,
            query.get("X-Amz-Date")?,
            canonical,
            query.get("X-Amz-Signature")?,
        )?;
        let is_for_sts = url.as_str().starts_with(&format!("https://sts.{}.amazonaws.com/?", signed.region))
            && signed.service == "sts";
        (is_for_sts && query.get("Action")? == "GetCallerIdentity").then_some(signed)
    }

    pub(super) fn is_by(&self, secret: &str) -> bool {
        let mac = |key: Vec<u8>, text: &str| {
            Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
        };
        let key = self.scope.split('/').fold(format!("AWS4{secret}").into_bytes(), mac);
        let text =
            ["AWS4-HMAC-SHA256", &self.date, &self.scope, &hex::encode(Sha256::digest(&self.canonical))].join("\n");
        hex::encode(mac(key, &text)) == self.signature
    }

    pub(super) fn age(&self) -> Duration {
        let signed = DateTime::strptime("%Y%m%dT%H%M%SZ", &self.date).unwrap().to_zoned(TimeZone::UTC).unwrap();
        Timestamp::now().duration_since(signed.timestamp()).unsigned_abs()
    }
}
