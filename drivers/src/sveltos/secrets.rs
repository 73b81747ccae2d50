//! The Secrets that a Profile reads. Each is named after its content, so a Profile and its inputs change as one.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{Cause, ObjectRef, Reason};
use outfitter_plan::{Redactor, short_hash, yaml};
use outfitter_remote::{Connection, FIELD_MANAGER, SECRET};
use serde_json::{Value, json};

use super::target::{ProfileTarget, is_owned_by};
use crate::{Owner, objects::difference::covers, release::ReleaseContent};

/// Sveltos reads values from no other type. It runs them as a template only if an annotation asks for that.
const VALUES_TYPE: &str = "addons.projectsveltos.io/cluster-profile";
const VALUES_KEY: &str = "values.yaml";
const DOCKER_CONFIG_TYPE: &str = "kubernetes.io/dockerconfigjson";
pub(super) const DOCKER_CONFIG_KEY: &str = ".dockerconfigjson";
const PROFILE_LABEL: &str = "outfitter.dev/profile";

pub(super) struct Secrets {
    pub(super) values: (ObjectRef, Value),
    /// The login and the CA, in the keys that Sveltos expects.
    pub(super) repository: Option<(ObjectRef, Value)>,
}

impl Secrets {
    pub(super) fn new(
        owner: &Owner,
        ProfileTarget { profile, cluster }: &ProfileTarget,
        content: &ReleaseContent,
    ) -> Self {
        let secret = |role: &str, stands_for: &str, kind: &str, data: Vec<(&str, &[u8])>| {
            let id = cluster.id(SECRET, &format!("{}-{role}-{}", profile.name, short_hash(stands_for, 10)));
            let mut body = cluster.object(&id, &owner.mark);
            body["metadata"]["labels"][PROFILE_LABEL] = profile.name.as_str().into();
            body["type"] = kind.into();
            body["data"] = data.into_iter().map(|(key, bytes)| (key, json!(BASE64_STANDARD.encode(bytes)))).collect();
            (id, body)
        };
        let source = &content.source;
        // Sveltos keeps any other login to a registry by its host, where every namespace's Profiles find it.
        let docker_config = source.credentials.login.as_ref().filter(|_| source.is_oci()).map(|login| {
            let auth = BASE64_STANDARD.encode(format!("{}:{}", login.username, login.password));
            json!({"auths": {source.repository.authority(): {"auth": auth}}}).to_string()
        });
        let (role, kind, mut access) = match (&docker_config, &source.credentials.login) {
            (Some(config), _) => ("registry", DOCKER_CONFIG_TYPE, vec![(DOCKER_CONFIG_KEY, config.as_bytes())]),
            (None, Some(login)) => (
                "repository",
                "Opaque",
                vec![("username", login.username.as_bytes()), ("password", login.password.as_bytes())],
            ),
            (None, None) => ("repository", "Opaque", Vec::new()),
        };
        access.extend(source.credentials.ca.as_deref().map(|ca| ("ca.crt", ca)));
        Self {
            values: secret(
                "values",
                &content.digest,
                VALUES_TYPE,
                vec![(VALUES_KEY, yaml::to_text(&content.values).as_bytes())],
            ),
            repository: (!access.is_empty()).then(|| secret(role, &content.access_digest, kind, access)),
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &(ObjectRef, Value)> {
        [&self.values].into_iter().chain(&self.repository)
    }
}

pub(super) async fn ensure_secret(
    hub: &Connection,
    id: &ObjectRef,
    wanted: &Value,
    ours: impl Fn(&Value) -> bool,
) -> Result<(), Cause> {
    match hub.read(id).await? {
        Some(live) if !ours(&live) => {
            Err(Cause::new(Reason::NotOwned, format!("{id} exists on the hub, and is not Outfitter's")))
        }
        Some(live) if covers(&live, wanted) => Ok(()),
        _ => hub.apply(id, FIELD_MANAGER, wanted).await.map(drop),
    }
}

fn selector(target: &ProfileTarget) -> String {
    format!("{PROFILE_LABEL}={}", target.profile.name)
}

/// A message of Sveltos' may be about earlier values. Their Secrets stay until later ones have succeeded, and say what
/// to take out of it.
pub(super) async fn redact(
    hub: &Connection,
    target: &ProfileTarget,
    current: &Value,
    message: &str,
) -> Result<String, Cause> {
    let mut redactor = Redactor::default();
    for secret in hub.list(&target.cluster.id(SECRET, ""), &selector(target)).await? {
        let content = secret["data"][VALUES_KEY].as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        redactor.add_former_values(&serde_json::from_slice(&content.unwrap_or_default()).unwrap_or_default(), current);
    }
    Ok(redactor.redact(message))
}

/// Deletes the Profile's Secrets, but for those of `kept`.
#[expect(clippy::disallowed_methods, reason = "they are Outfitter's own copies, on the hub")]
pub(super) async fn prune(
    hub: &Connection,
    owner: &Owner,
    target: &ProfileTarget,
    kept: Option<&Secrets>,
) -> Result<(), Cause> {
    for secret in hub.secrets(&target.cluster.namespace, &selector(target)).await? {
        let id = target.cluster.id(SECRET, secret["metadata"]["name"].as_str().unwrap_or_default());
        if is_owned_by(&secret, owner) && !kept.is_some_and(|kept| kept.all().any(|(own, _)| *own == id)) {
            hub.delete(&id, &secret["metadata"], "Background").await?;
        }
    }
    Ok(())
}
