use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::check_name;
use crate::{
    Faults, Values, is_default,
    recipe::{recipe, verbatim},
    schema::free_form,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EksAddon {
    /// The add-on's name in EKS, such as `aws-ebs-csi-driver`.
    pub name: String,
    /// An exact version; or `default` or `latest`, which follow the cluster's version.
    #[serde(default = "default_version")]
    pub version: String,
    /// Its configuration, taken literally.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "free_form")]
    pub configuration: Values,
    /// A Go template that yields configuration as YAML. It goes over `configuration`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub configuration_template: String,
    /// The IAM role of its ServiceAccount; a template. If it is not given, it is left as it is.
    #[serde(default, rename = "serviceAccountRoleARN", skip_serializing_if = "is_default")]
    pub service_account_role_arn: String,
    /// What to do about fields that others have set: Overwrite them; Preserve them in updates, after overwriting at creation; or Fail.
    #[serde(default)]
    pub on_conflict: ConflictPolicy,
}

fn default_version() -> String {
    "default".into()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConflictPolicy {
    #[default]
    Overwrite,
    Preserve,
    Fail,
}

verbatim!(ConflictPolicy);
recipe!(EksAddon {
    always { name: "name", version: "version", on_conflict: "onConflict" }
    if_set {
        configuration: "configuration",
        configuration_template: "configurationTemplate",
        service_account_role_arn: "serviceAccountRoleARN",
    }
});

impl EksAddon {
    /// Whether EKS chooses the version, by the cluster's.
    pub fn follows_the_cluster(&self) -> bool {
        ["default", "latest"].contains(&self.version.as_str())
    }

    pub(crate) fn validate(&self, path: &str, faults: &mut Faults) {
        faults.check(format_args!("{path}.name"), &self.name, check_name::<100>);
        faults.check(format_args!("{path}.version"), &self.version, |version| {
            let exact = version.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit())
                && version.chars().all(|next| next.is_ascii_alphanumeric() || "-+.".contains(next));
            (exact || self.follows_the_cluster())
                .then_some(())
                .ok_or("must be default, latest, or exact, such as v1.19.0-eksbuild.1")
        });
    }
}
