//! From a spec's credentials to an identity in a cloud.

use std::sync::Arc;

use outfitter_api::{AwsAccess, Cause, Eks, ManagedCluster, NameRef, NamespacedName, Reason};
use outfitter_cloud::{Account, Aks, Aws, AzureLogin, Keys};
use outfitter_drivers::AwsAccounts;
use outfitter_remote::{ConfigData, Hub, Waker};

use crate::queue::PerObject;

#[derive(Debug, Clone, Default)]
pub struct CloudSettings {
    /// The namespaces that may use the server's own identity.
    pub ambient_namespaces: Vec<String>,
    pub aws_endpoint: Option<String>,
    pub azure_endpoint: Option<String>,
}

/// It may hold a credential, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
struct AwsLogin {
    keys: Option<Keys>,
    role: Option<String>,
}

pub(crate) struct Credentials {
    hub: Arc<Hub>,
    settings: CloudSettings,
    aws: Aws,
    /// By ManagedCluster, the last that passed its checks, and what it was made from.
    accounts: AwsAccounts,
    logins: PerObject<AwsLogin>,
}

impl Credentials {
    pub(crate) fn new(hub: Arc<Hub>, settings: CloudSettings, accounts: AwsAccounts) -> Self {
        Self { hub, aws: Aws::new(settings.aws_endpoint.clone()), settings, accounts, logins: PerObject::default() }
    }

    /// `None` stands for the server's own identity.
    async fn secret(
        &self,
        namespace: &str,
        secret: Option<&NameRef>,
        waker: &Waker,
    ) -> Result<Option<Arc<ConfigData>>, Cause> {
        match secret {
            Some(NameRef { name }) => self.hub.secret(NamespacedName::new(namespace, name), waker).await.map(Some),
            None if self.settings.ambient_namespaces.iter().any(|allowed| allowed == namespace) => Ok(None),
            None => Err(Cause::new(
                Reason::NoCredentials,
                format!("give credentialsSecretRef: --ambient-credentials-namespaces does not list {namespace:?}"),
            )),
        }
    }

    pub(crate) async fn aks(&self, namespace: &str, secret: Option<&NameRef>, waker: &Waker) -> Result<Aks, Cause> {
        let login = match self.secret(namespace, secret, waker).await? {
            Some(secret) => {
                let [tenant, client, password] =
                    ["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"].map(|key| text(&secret, key));
                AzureLogin::with_secret(tenant?, client?, password?)
            }
            None => AzureLogin::of_workload().await?,
        };
        Ok(Aks::sign_in(self.settings.azure_endpoint.as_deref(), &login).await?)
    }

    pub(crate) async fn aws(
        &self,
        namespace: &str,
        access: &AwsAccess,
        region: &str,
        waker: &Waker,
    ) -> Result<Account, Cause> {
        let AwsLogin { keys, role } = self.aws_login(namespace, access, waker).await?;
        Ok(self.aws.account(region, keys, role))
    }

    async fn aws_login(&self, namespace: &str, access: &AwsAccess, waker: &Waker) -> Result<AwsLogin, Cause> {
        let secret = self.secret(namespace, access.credentials_secret_ref.as_ref(), waker).await?;
        let role = Some(access.assume_role_arn.clone()).filter(|role| !role.is_empty());
        Ok(AwsLogin { keys: secret.as_deref().map(aws_keys).transpose()?, role })
    }

    /// It is the same value for as long as the credentials are. A cluster that is being deleted keeps its last good ones.
    pub(crate) async fn account_of(
        &self,
        cluster: &ManagedCluster,
        eks: &Eks,
        waker: &Waker,
    ) -> Result<Arc<Account>, Cause> {
        let name = cluster.metadata.namespaced_name();
        let login = match self.aws_login(&name.namespace, &eks.access, waker).await {
            Ok(login) => login,
            Err(cause) => return self.accounts.latest(&name).filter(|_| cluster.metadata.is_deleting()).ok_or(cause),
        };
        let known =
            self.logins.lock().get(&name).filter(|known| **known == login).and_then(|_| self.accounts.latest(&name));
        let account = known
            .filter(|account| account.region() == eks.region)
            .unwrap_or_else(|| self.aws.account(&eks.region, login.keys.clone(), login.role.clone()).into());
        let given = &account.identity().await?.account_id;
        if let Some(home) =
            cluster.status.eks.as_ref().map(|eks| &eks.account_id).filter(|home| !home.is_empty() && *home != given)
        {
            let message = format!("the cluster is in the AWS account {home}, and the credentials are of {given}");
            return Err(Cause::new(Reason::AccountChanged, message));
        }
        let mut logins = self.logins.lock();
        self.accounts.publish(&name, account.clone());
        logins.insert(name, login);
        Ok(account)
    }

    pub(crate) fn forget(&self, cluster: &NamespacedName) {
        self.logins.lock().remove(cluster);
        self.accounts.withdraw(cluster);
    }
}

/// A Secret's value, without the newline that `echo` leaves.
fn text(secret: &ConfigData, key: &str) -> Result<String, Cause> {
    Ok(String::from_utf8_lossy(secret.key(key)?).trim().into())
}

fn aws_keys(secret: &ConfigData) -> Result<Keys, Cause> {
    let session_token = text(secret, "AWS_SESSION_TOKEN").ok().filter(|token| !token.is_empty());
    let keys =
        Keys { id: text(secret, "AWS_ACCESS_KEY_ID")?, secret: text(secret, "AWS_SECRET_ACCESS_KEY")?, session_token };
    // Two of them go into headers.
    if !keys.session_token.iter().chain([&keys.id]).all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        let message = format!("Secret {:?} has a key with spaces or control characters", secret.name);
        return Err(Cause::new(Reason::InvalidCredentials, message));
    }
    Ok(keys)
}
