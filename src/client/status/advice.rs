/// The next thing to do about a reason. `object` is as kubectl takes it.
pub(super) fn advice(reason: &str, object: &str) -> String {
    let retry = format!("kubectl annotate {object} --overwrite outfitter.dev/reconcile-at=\"$(date)\"");
    match reason {
        "RemovalHeld" => format!("undo the change, or run: outfitter approve {object}"),
        "WaitingForApproval" => format!("outfitter approve {object}"),
        "RolloutHalted" => {
            "mend or undo the edit; the rollout also goes on if the clusters recover, or are suspended".into()
        }
        "RolloutReverted" | "RolledBack" => format!("mend the spec, or try it again: {retry}"),
        "Unreachable" => {
            "check the cluster and the network; if it is gone for good, set deletionPolicy: Orphan and delete it".into()
        }
        "Unauthorized" | "InvalidKubeconfig" => "put working credentials in its kubeconfig Secret".into(),
        "SecretNotFound" | "ConfigMapNotFound" | "KeyNotFound" | "TemplateNotFound" | "ClusterNotFound" => {
            "create it, or mend the name".into()
        }
        "TemplateFailed" | "InvalidValues" | "InvalidManifests" | "InvalidOverride" | "InstallFailed"
        | "UpgradeFailed" => {
            "mend the spec, or the cluster's vars; `outfitter plan -f FILE` tries a change first".into()
        }
        "ChartNotFound" | "ChartInvalid" | "AddonNotFound" => "mend the name or the version".into(),
        "RepositoryUnavailable" | "RepositoryUnauthorized" | "InvalidCredentials" => {
            format!("check the URL and the Secret, then: {retry}")
        }
        "Unhealthy" => "look at the pods of that workload; it becomes Ready by itself when they are".into(),
        "NotOwned" => "choose another name, or set adopt".into(),
        "WantedTwice" => "give one of the two a higher priority, or remove it".into(),
        "Drifted" => "undo the change on the cluster, or set drift.policy: Correct".into(),
        "RemovalTimedOut" | "UninstallFailed" => {
            "clear what holds it on the cluster, or set deletionPolicy: Orphan".into()
        }
        "Forbidden" | "CloudAccessDenied" | "NoCredentials" | "AccountChanged" => {
            "give it credentials that have this right".into()
        }
        _ => format!("kubectl describe {object}"),
    }
}
