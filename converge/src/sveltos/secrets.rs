//! The Secrets that a Profile reads. Each is named after its content, so a Profile and its inputs change as one.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::{Cause, ObjectRef};
use outfitter_plan::{Redactor, short_hash};
use serde_json::{Value, json};

use super::{ProfileGoal, SECRET, Sveltos, is_ours};
use crate::{
    addons::Goal,
    helm::ReleaseContent,
    objects::{self, FIELD_MANAGER, drift, failed},
};

/// Sveltos reads values from no other type. It runs them as a template only if an annotation asks for that.
const VALUES_TYPE: &str = "addons.projectsveltos.io/cluster-profile";
const VALUES_KEY: &str = "values.yaml";
const PROFILE_LABEL: &str = "outfitter.dev/profile";

pub(super) struct Secrets {
    pub(super) values: (ObjectRef, Value),
    /// The login and the CA, in the keys that Sveltos expects.
    pub(super) repository: Option<(ObjectRef, Value)>,
}

impl Secrets {
    pub(super) fn new(goal: &Goal, profile: &ProfileGoal, content: &ReleaseContent) -> Self {
        let secret = |role: &str, stands_for: &str, kind: &str, data: Vec<(&str, &[u8])>| {
            let id = profile.cluster.id(SECRET, &format!("{}-{role}-{}", profile.name, short_hash(stands_for, 10)));
            let mut body = profile.cluster.object(&id, &goal.mark);
            body["metadata"]["labels"][PROFILE_LABEL] = profile.name.as_str().into();
            body["type"] = kind.into();
            body["data"] = data.into_iter().map(|(key, bytes)| (key, json!(BASE64_STANDARD.encode(bytes)))).collect();
            (id, body)
        };
        let login = content
            .source
            .login
            .iter()
            .flat_map(|(user, password)| [("username", user.as_bytes()), ("password", password.as_bytes())]);
        let access: Vec<_> = login.chain(content.source.ca.as_deref().map(|ca| ("ca.crt", ca))).collect();
        Self {
            values: secret(
                "values",
                &goal.digest,
                VALUES_TYPE,
                vec![(VALUES_KEY, content.values.merged.to_string().as_bytes())],
            ),
            repository: (!access.is_empty()).then(|| secret("repository", &goal.circumstances, "Opaque", access)),
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &(ObjectRef, Value)> {
        [&self.values].into_iter().chain(&self.repository)
    }
}

impl Sveltos {
    pub(super) async fn keep_secret(
        &self,
        id: &ObjectRef,
        wanted: &Value,
        ours: impl Fn(&Value) -> bool,
    ) -> Result<(), Cause> {
        match objects::get(&self.hub, id).await? {
            Some(live) if !ours(&live) => {
                Err(Cause::new("NotOwned", format!("{id} exists on the hub, and is not Outfitter's")))
            }
            Some(live) if drift::covers(&live, wanted) => Ok(()),
            _ => objects::apply(&self.hub, id, FIELD_MANAGER, wanted).await.map(drop),
        }
    }

    /// A message of Sveltos' may be about earlier values. Their Secrets stay until later ones have succeeded, and say what
    /// to take out of it.
    pub(super) async fn redact(&self, profile: &ProfileGoal, current: &Value, message: &str) -> Result<String, Cause> {
        let mut redactor = Redactor::default();
        for secret in
            self.hub.list(&profile.cluster.id(SECRET, ""), &format!("{PROFILE_LABEL}={}", profile.name)).await?
        {
            let content = secret["data"][VALUES_KEY].as_str().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
            redactor
                .add_former_values(&serde_json::from_slice(&content.unwrap_or_default()).unwrap_or_default(), current);
        }
        Ok(redactor.redact(message))
    }

    /// Deletes the Profile's Secrets, but for those of `kept`.
    pub(super) async fn delete_secrets(
        &self,
        goal: &Goal,
        profile: &ProfileGoal,
        kept: Option<&Secrets>,
    ) -> Result<(), Cause> {
        for secret in self.hub.secrets(&profile.cluster.namespace, &format!("{PROFILE_LABEL}={}", profile.name)).await?
        {
            let id = profile.cluster.id(SECRET, secret["metadata"]["name"].as_str().unwrap_or_default());
            if is_ours(&secret, goal) && !kept.is_some_and(|kept| kept.all().any(|(own, _)| *own == id)) {
                self.hub.delete(&id, &secret["metadata"], "Background").await.map_err(|error| failed(&id, error))?;
            }
        }
        Ok(())
    }
}
