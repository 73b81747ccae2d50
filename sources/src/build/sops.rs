//! What SOPS has encrypted for age keys. Each value is authenticated with its place. The file's MAC is not checked, as in
//! Flux, since it no longer holds once a plain field is edited.

use std::{io::Read, path::Path};

use aes_gcm::{
    AesGcm, KeyInit,
    aead::{Aead, Payload, consts::U32},
    aes::Aes256,
};
use age::{Decryptor, Identity, IdentityFile, armor::ArmoredReader};
use base64::prelude::{BASE64_STANDARD, Engine};
use outfitter_api::{Cause, Decrypt, NamespacedName, Reason};
use outfitter_plan::{Redactor, yaml};
use outfitter_remote::{Hub, Waker};
use serde_json::{Value, json};

const PREFIX: &str = "ENC[AES256_GCM,";

type Cipher = AesGcm<Aes256, U32>;

/// What is to become of encrypted content. It has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Decryption {
    #[default]
    Refuse,
    /// For a look at the rest.
    Leave,
    /// With the content of age's files of identities.
    With(Vec<String>),
}

impl Decryption {
    pub async fn new(decrypt: Option<&Decrypt>, namespace: &str, hub: &Hub, waker: &Waker) -> Result<Self, Cause> {
        let Some(Decrypt { secret_ref }) = decrypt else { return Ok(Self::Refuse) };
        let secret = hub.secret(NamespacedName::new(namespace, &secret_ref.name), waker).await?;
        match Vec::from_iter(
            secret.data.keys().filter(|key| key.ends_with(".agekey")).filter_map(|key| secret.text(key)),
        ) {
            keys if keys.is_empty() => Err(failed(format!("Secret {:?} has no key that ends in .agekey", secret.name))),
            keys => Ok(Self::With(keys)),
        }
    }
}

fn failed(why: String) -> Cause {
    Cause::new(Reason::DecryptionFailed, why)
}

pub(super) struct Decrypter {
    /// `None` leaves everything as it is.
    identities: Option<Vec<Box<dyn Identity + Send + Sync>>>,
    pub(super) redactor: Redactor,
}

impl Decrypter {
    pub(super) fn new(decryption: &Decryption) -> Result<Self, Cause> {
        let read = |text: &String| IdentityFile::from_buffer(text.as_bytes()).ok()?.into_identities().ok();
        let identities = match decryption {
            Decryption::Leave => None,
            Decryption::Refuse => Some(Vec::new()),
            Decryption::With(files) => {
                let all = files.iter().map(read).collect::<Option<Vec<_>>>();
                Some(
                    all.ok_or_else(|| failed("an .agekey has a line that is no identity of age's".into()))?
                        .into_iter()
                        .flatten()
                        .collect(),
                )
            }
        };
        Ok(Self { identities, redactor: Redactor::default() })
    }

    pub(super) fn redacted(&self, cause: Cause) -> Cause {
        Cause::new(cause.reason, self.redactor.redact(&cause.message))
    }

    /// Decrypts an object, or the files that a Secret holds.
    pub(super) fn object(&mut self, object: &mut Value) -> Result<(), Cause> {
        let name = format!(
            "{} {}",
            object["kind"].as_str().unwrap_or("a document"),
            object["metadata"]["name"].as_str().unwrap_or_default()
        );
        self.document(object).map_err(|why| failed(format!("{name} {why}")))?;
        let is_secret = object["kind"] == "Secret";
        for (key, value) in
            object.get_mut("data").and_then(Value::as_object_mut).filter(|_| is_secret).into_iter().flatten()
        {
            let content =
                BASE64_STANDARD.decode(value.as_str().unwrap_or_default().replace('\n', "")).unwrap_or_default();
            if let Some(plain) = self.file(Path::new(key), &content)? {
                *value = BASE64_STANDARD.encode(plain).into();
            }
        }
        Ok(())
    }

    /// The plain content of a file of YAML, JSON, dotenv or any bytes. `None` if it is not encrypted.
    pub(super) fn file(&mut self, path: &Path, content: &[u8]) -> Result<Option<Vec<u8>>, Cause> {
        let text = String::from_utf8_lossy(content);
        if self.identities.is_none() || !text.contains(PREFIX) {
            return Ok(None);
        }
        let about = |why| failed(format!("{} {why}", path.display()));
        if text.lines().any(|line| line.starts_with("sops_mac=")) {
            return self.dotenv(text.trim_start_matches('\u{feff}')).map(|plain| Some(plain.into())).map_err(about);
        } else if text.lines().any(|line| line.trim_end() == "[sops]") {
            return Err(about("is an INI file, which cannot be decrypted".into()));
        }
        let mut documents = yaml::documents(content).unwrap_or_default();
        if !documents.iter().any(is_encrypted) {
            return Ok(None);
        }
        let is_json = text.trim_start_matches('\u{feff}').trim_start().starts_with('{');
        let is_binary = is_json && path.extension().is_none_or(|ending| ending != "json");
        if let [whole] = &documents[..]
            && let Some(data) = whole["data"]
                .as_str()
                .filter(|_| is_binary && whole.as_object().is_some_and(|fields| fields.len() == 2))
        {
            let (plain, _) =
                self.cipher(&whole["sops"]).and_then(|cipher| open(&cipher, data, "data:")).map_err(about)?;
            self.redactor.add(&plain);
            return Ok(Some(plain));
        }
        documents.iter_mut().try_for_each(|document| self.document(document)).map_err(about)?;
        let print = |document: &Value| {
            if is_json { serde_json::to_string_pretty(document).ok() } else { Some(yaml::to_block(document)) }
        };
        Ok(Some(Vec::from_iter(documents.iter().filter_map(print)).join("---\n").into()))
    }

    fn dotenv(&mut self, text: &str) -> Result<String, String> {
        let pairs = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
        let (metadata, pairs): (Vec<_>, Vec<_>) = pairs.partition(|(key, _)| key.starts_with("sops_"));
        let keys = metadata.iter().filter(|(key, _)| key.contains("age__list") && key.ends_with("map_enc"));
        let cipher = self
            .cipher(&json!({"age": Vec::from_iter(keys.map(|(_, key)| json!({"enc": key.replace("\\n", "\n")})))}))?;
        let mut plain = String::new();
        for (key, value) in pairs {
            let mut value = Value::from(value);
            self.walk(&cipher, &mut value, &format!("{key}:"))?;
            plain += &format!("{key}={}\n", value.as_str().unwrap_or_default().replace('\n', "\\n"));
        }
        Ok(plain)
    }

    fn document(&mut self, document: &mut Value) -> Result<(), String> {
        let is_due = self.identities.is_some() && is_encrypted(document);
        let Some(metadata) = document.as_object_mut().filter(|_| is_due).and_then(|fields| fields.remove("sops"))
        else {
            return Ok(());
        };
        self.walk(&self.cipher(&metadata)?, document, "")
    }

    fn cipher(&self, metadata: &Value) -> Result<Cipher, String> {
        let identities = self.identities.as_deref().unwrap_or_default();
        if identities.is_empty() {
            return Err("is encrypted with SOPS, and the component has no `decrypt`".into());
        }
        let unwrap = |entry: &Value| {
            let (armored, mut key) = (entry["enc"].as_str()?.trim().as_bytes(), Vec::new());
            let reader = Decryptor::new(ArmoredReader::new(armored))
                .ok()?
                .decrypt(identities.iter().map(|it| &**it as &dyn Identity));
            reader.ok()?.take(64).read_to_end(&mut key).ok()?;
            Cipher::new_from_slice(&key).ok()
        };
        let entries = metadata["age"].as_array().map_or(&[][..], Vec::as_slice);
        entries
            .iter()
            .take(256)
            .find_map(unwrap)
            .ok_or_else(|| "is not encrypted for any of the age keys of `decrypt`".into())
    }

    /// `place` has each key that leads to the value, with a colon after it.
    fn walk(&mut self, cipher: &Cipher, value: &mut Value, place: &str) -> Result<(), String> {
        match value {
            Value::Object(fields) => {
                fields.iter_mut().try_for_each(|(key, field)| self.walk(cipher, field, &format!("{place}{key}:")))
            }
            Value::Array(items) => {
                items.retain(|item| {
                    !item.as_str().is_some_and(|text| text.starts_with(PREFIX) && text.ends_with(",type:comment]"))
                });
                items.iter_mut().try_for_each(|item| self.walk(cipher, item, place))
            }
            Value::String(text) if text.starts_with(PREFIX) => {
                let (plain, kind) = open(cipher, text, place)?;
                let text = String::from_utf8_lossy(&plain);
                let typed = ["int", "float", "bool"].contains(&kind).then(|| text.to_lowercase().parse().ok());
                *value = typed.flatten().unwrap_or_else(|| text.into());
                self.redactor.add_values(value);
                Ok(())
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => Ok(()),
        }
    }
}

fn is_encrypted(document: &Value) -> bool {
    document["sops"]["mac"].is_string()
}

/// One value, with its type.
fn open<'a>(cipher: &Cipher, text: &'a str, place: &str) -> Result<(Vec<u8>, &'a str), String> {
    let field =
        |name: &str| text.trim_end_matches(']').split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix(':'));
    let bytes = |name| BASE64_STANDARD.decode(field(name)?).ok();
    let opened = || {
        let sealed = [bytes("data")?, bytes("tag")?].concat();
        let plain =
            cipher.decrypt(bytes("iv")?.as_slice().try_into().ok()?, Payload { msg: &sealed, aad: place.as_bytes() });
        Some((plain.ok()?, field("type")?))
    };
    opened().ok_or_else(|| {
        format!("has been changed at {}, and cannot be decrypted", place.trim_end_matches(':').replace(':', "."))
    })
}
