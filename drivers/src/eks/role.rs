use outfitter_api::{Cause, Reason};
use outfitter_cloud::{Account, Result};

/// Why no pod of the cluster can assume an add-on's role.
pub(super) async fn unusable(account: &Account, cluster: &str, role: &str) -> Result<Option<Cause>> {
    if role.is_empty() {
        return Ok(None);
    }
    let eks = account.eks(cluster);
    let provider = account.oidc_provider_arn(&eks.cluster().await?.unwrap_or_default().oidc_issuer).await?;
    if account.oidc_provider(&provider).await?.is_some()
        || eks.pod_identities().await?.iter().any(|it| it.settings.role_arn == role)
    {
        return Ok(None);
    }
    let message = "its serviceAccountRoleARN cannot be assumed, since the cluster has no IAM OIDC provider; \
                   give the ManagedCluster createOIDCProvider, or podIdentities with that role";
    Ok(Some(Cause::new(Reason::NoOIDCProvider, message)))
}
