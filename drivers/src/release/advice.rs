//! The switch that would settle one of Helm's errors.

use outfitter_api::{Cause, Delivery};

use super::content::Switches;

/// The advice comes first, since a long message loses its end.
pub(crate) fn with_advice(cause: Cause, switches: Switches) -> Cause {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| cause.message.contains(phrase));
    let advice = if says(&["duplicate entries for key"]) && switches.delivery == Delivery::Direct {
        "set helm.serverSideApply: false for a chart that repeats an entry of a list"
    } else if says(&["field not declared in schema"]) && switches.delivery == Delivery::Direct {
        "mend the field, or set helm.serverSideApply: false to have the cluster drop it"
    } else if says(&["values don't meet the specifications of the schema"]) {
        "mend the values, or set helm.skipSchemaValidation: true"
    } else if says(&["violates PodSecurity"]) {
        "namespaceMetadata can give its namespace the label pod-security.kubernetes.io/enforce"
    } else if says(&["exceeded quota"]) && says(&["sh.helm.release.v1."]) {
        "a lower helm.maxHistory keeps fewer Secrets"
    } else if says(&["failed pre-install", "failed post-install", "-upgrade hooks failed"]) {
        "a hook failed, and helm.disableHooks: true would run none"
    } else {
        return cause;
    };
    Cause::uncut(cause.reason, format!("{advice}: {}", cause.message))
}
