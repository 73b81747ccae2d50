use outfitter_api::{CrdPolicy, FailurePolicy, Helm, Recipe, ReleaseRef};
use outfitter_plan::{Installation, LayeredValues, Version};
use outfitter_sources::ChartSource;
use serde_json::{Value, json};

use crate::Resolved;

pub(crate) struct ReleaseContent {
    /// With the place where its records are to be.
    pub(crate) release: ReleaseRef,
    pub(crate) source: ChartSource,
    pub(crate) version: Version,
    pub(crate) values: Value,
    pub(crate) large_integers: Vec<String>,
    pub(crate) crds: CrdPolicy,
    pub(crate) on_failure: FailurePolicy,
    /// Stands for the release's name, chart and values. A change of it is an upgrade.
    pub(crate) digest: String,
    /// Stands for the repository with its credentials, and for the policies. Objects on the hub are named after it.
    pub(crate) access_digest: String,
}

impl ReleaseContent {
    pub(super) fn resolved(
        installation: &Installation,
        (helm, release): (&Helm, ReleaseRef),
        source: ChartSource,
        version: Version,
        LayeredValues { merged: values, public, large_integers, redactor }: LayeredValues,
    ) -> Resolved<Self> {
        let (ChartSource { repository, name, plain_http, login, ca }, Helm { crds, on_failure, .. }) = (&source, helm);
        let digest = installation.digest(&json!([
            release.namespace,
            release.name,
            source.public_url(),
            name,
            version.to_string(),
            values
        ]));
        let login = login.as_ref().map(|login| [&login.username, login.password()]);
        let access = json!({"repository": repository.as_str(), "name": name, "plain_http": plain_http, "login": login, "ca": ca});
        let access_digest = installation.digest(&json!([access, crds.recipe(), on_failure.recipe()]));
        Resolved {
            digest: digest.clone(),
            options: format!("{access_digest} {}", release.storage_namespace.as_deref().unwrap_or_default()),
            version: version.to_string(),
            redactor,
            public_values: public,
            content: Self {
                release,
                source,
                version,
                values,
                large_integers,
                crds: *crds,
                on_failure: *on_failure,
                digest,
                access_digest,
            },
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use outfitter_sources::Login;

    use super::*;

    /// One release from a public repository, and one from a registry with a login and a CA.
    pub(crate) fn released_samples() -> [ReleaseContent; 2] {
        let public = ChartSource {
            repository: "https://charts.example.com/stable/?sig=1".parse().unwrap(),
            name: "app".into(),
            plain_http: false,
            login: None,
            ca: None,
        };
        let private = ChartSource {
            repository: "oci://registry.example.com/charts".parse().unwrap(),
            name: "app".into(),
            plain_http: true,
            login: Some(Login::new(("u".into(), "p".into()))),
            ca: Some(b"ca".into()),
        };
        let careful = Helm { crds: CrdPolicy::Skip, on_failure: FailurePolicy::Rollback, ..Helm::default() };
        [(public, Helm::default()), (private, careful)].map(|(source, helm)| {
            let release = ReleaseRef {
                name: "app".into(),
                namespace: "apps".into(),
                storage_namespace: Some("flux-system".into()),
            };
            let merged = json!({"replicas": 2, "image": {"tag": "é"}});
            let values =
                LayeredValues { merged, public: Value::Null, large_integers: Vec::new(), redactor: Default::default() };
            ReleaseContent::resolved(
                &Installation("id".into()),
                (&helm, release),
                source,
                "v1.2.3+b".parse().unwrap(),
                values,
            )
            .content
        })
    }

    #[test]
    fn digests_are_as_released() {
        assert_eq!(
            released_samples().map(|content| [content.digest, content.access_digest]),
            [
                ["1-22a1b550f58db8af1b918b80429abdf71b8d548f", "1-4c66975bd9df9504295f7088ff93ecdfa755a42c"],
                ["1-442a569035ff594ca7a106b6ce8418959df549b8", "1-04f7953ad241737d612cedc44c1bdd622210b8a7"],
            ]
        );
    }
}
