use outfitter_api::{Cause, ConflictPolicy, EksAddon, Minor, Reason};
use outfitter_plan::cloud::eks_addon_settings;
use serde_json::{Value, json};

use crate::{Inputs, Resolved};

pub(crate) struct AddonContent {
    pub(super) version: String,
    /// The version of Kubernetes that `default` or `latest` goes by. `None` for an exact version.
    pub(super) follows: Option<Minor>,
    pub(super) configuration: Value,
    pub(super) role_arn: String,
    pub(super) on_conflict: ConflictPolicy,
    pub(super) digest: String,
}

pub(super) fn resolve(addon: &EksAddon, inputs: &Inputs) -> Result<Resolved<AddonContent>, Cause> {
    if inputs.cluster.eks_name.is_none() {
        return Err(Cause::new(Reason::NotEKS, "an eksAddon needs a ManagedCluster with spec.eks"));
    }
    let unknown = || Cause::new(Reason::KubernetesVersionUnknown, "EKS has not said the cluster's version");
    let follows = Some(inputs.kubernetes_version.ok_or_else(unknown)?).filter(|_| addon.follows_the_cluster());
    let (EksAddon { name, version, on_conflict, .. }, (configuration, role_arn)) =
        (addon, eks_addon_settings(addon, inputs.scope)?);
    let digest = inputs.installation.digest(&json!([
        name,
        version,
        follows.map(|minor| minor.to_string()),
        configuration,
        role_arn
    ]));
    let content = AddonContent {
        version: version.clone(),
        follows,
        configuration,
        role_arn,
        on_conflict: *on_conflict,
        digest: digest.clone(),
    };
    Ok(Resolved { options: format!("{on_conflict:?}"), version: version.clone(), ..Resolved::new(content, digest) })
}

#[cfg(test)]
mod tests {
    use outfitter_plan::{Installation, Scope};
    use outfitter_remote::Waker;
    use serde_json::from_value;

    use super::*;
    use crate::ClusterInfo;

    #[test]
    fn digests_are_as_released() {
        let inputs = Inputs {
            installation: &Installation("id".into()),
            cluster: &ClusterInfo { eks_name: Some("c".into()), ..ClusterInfo::default() },
            scope: &Scope::new(&from_value(json!({"metadata": {}, "spec": {}})).unwrap(), None),
            kubernetes_version: Minor::of("1.34"),
            priority: 0,
            pins: None,
            service_template: None,
            known_charts: &[],
            installed_version: "",
            reconcile_at: "",
            waker: &Waker::noop(),
        };
        for (version, released) in [
            ("default", "1-58eb004ba99a4a70e4b5d0b683994b8c23059518"),
            ("v1.19.0-eksbuild.1", "1-e54e7588241da7c2ce647ac187096d36fa66f6ae"),
        ] {
            let role = "arn:aws:iam::111122223333:role/cni";
            let addon = json!({"name": "vpc-cni", "version": version, "configuration": {"a": 1}, "serviceAccountRoleARN": role});
            assert_eq!(resolve(&from_value(addon).unwrap(), &inputs).unwrap().digest, released);
        }
    }
}
