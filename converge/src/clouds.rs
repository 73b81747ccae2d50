//! From a spec's credentials to an identity in a cloud.

use std::{collections::HashMap, sync::Arc};

use outfitter_api::{AwsAccess, Cause, Eks, ManagedCluster, NameRef, SourceKind};
use outfitter_cloud::{Account, Aws, AzureLogin, Keys};
use parking_lot::Mutex;

use crate::{
    hub::{Hub, Source},
    queue::{Key, Name},
};

#[derive(Debug, Clone, Default)]
pub struct CloudSettings {
    /// The namespaces that may use the server's own identity.
    pub ambient_namespaces: Vec<String>,
    pub aws_endpoint: Option<String>,
    pub azure_endpoint: Option<String>,
}

/// It may hold a credential, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct AwsLogin {
    keys: Option<Keys>,
    role: Option<String>,
}

pub(crate) struct Clouds {
    pub(crate) settings: CloudSettings,
    aws: Aws,
    /// By ManagedCluster.
    accounts: Mutex<HashMap<Name, (AwsLogin, Arc<Account>)>>,
}

/// A Secret's values, without the newline that `echo` leaves.
pub(crate) struct Credentials(String, Arc<Source>);

impl Credentials {
    fn get(&self, key: &str) -> Result<String, Cause> {
        Ok(String::from_utf8_lossy(self.1.key(SourceKind::Secret, &self.0, key)?).trim().into())
    }

    pub(crate) fn for_azure(&self) -> Result<AzureLogin, Cause> {
        Ok(AzureLogin::with_secret(
            self.get("AZURE_TENANT_ID")?,
            self.get("AZURE_CLIENT_ID")?,
            self.get("AZURE_CLIENT_SECRET")?,
        ))
    }
}

impl Clouds {
    pub(crate) fn new(settings: CloudSettings) -> Self {
        Self { aws: Aws::new(settings.aws_endpoint.clone()), settings, accounts: Mutex::default() }
    }

    /// `None` stands for the server's own identity.
    pub(crate) async fn credentials(
        &self,
        hub: &Hub,
        namespace: &str,
        secret: Option<&NameRef>,
        reader: &Key,
    ) -> Result<Option<Credentials>, Cause> {
        match secret {
            Some(NameRef { name }) => {
                let source = hub.secret(Name { namespace: namespace.into(), name: name.clone() }, reader).await?;
                Ok(Some(Credentials(name.clone(), source)))
            }
            None if self.settings.ambient_namespaces.iter().any(|allowed| allowed == namespace) => Ok(None),
            None => Err(Cause::new(
                "NoCredentials",
                format!("give credentialsSecretRef: --ambient-credentials-namespaces does not list {namespace:?}"),
            )),
        }
    }

    pub(crate) async fn aws_login(
        &self,
        hub: &Hub,
        namespace: &str,
        access: &AwsAccess,
        reader: &Key,
    ) -> Result<AwsLogin, Cause> {
        let keys = |secret: Credentials| {
            let session_token = secret.get("AWS_SESSION_TOKEN").ok().filter(|token| !token.is_empty());
            let keys = Keys {
                id: secret.get("AWS_ACCESS_KEY_ID")?,
                secret: secret.get("AWS_SECRET_ACCESS_KEY")?,
                session_token,
            };
            // Two of them go into headers.
            let is_text = [Some(&keys.id), keys.session_token.as_ref()]
                .into_iter()
                .flatten()
                .all(|text| text.bytes().all(|byte| byte.is_ascii_graphic()));
            is_text.then_some(keys).ok_or_else(|| {
                Cause::new(
                    "InvalidCredentials",
                    format!("Secret {:?} has a key with spaces or control characters", secret.0),
                )
            })
        };
        let secret = self.credentials(hub, namespace, access.credentials_secret_ref.as_ref(), reader).await?;
        Ok(AwsLogin {
            keys: secret.map(keys).transpose()?,
            role: Some(access.assume_role_arn.clone()).filter(|role| !role.is_empty()),
        })
    }

    pub(crate) fn account(&self, region: &str, login: AwsLogin) -> Account {
        self.aws.account(region, login.keys, login.role)
    }

    /// It is the same value for as long as the credentials are. A cluster that is being deleted keeps its last good ones.
    pub(crate) async fn account_of(
        &self,
        hub: &Hub,
        cluster: &ManagedCluster,
        eks: &Eks,
        reader: &Key,
    ) -> Result<Arc<Account>, Cause> {
        let name = Name::of(&cluster.metadata);
        let login = match self.aws_login(hub, &name.namespace, &eks.access, reader).await {
            Ok(login) => login,
            Err(cause) => return self.last_account(&name).filter(|_| cluster.metadata.is_deleting()).ok_or(cause),
        };
        let known = self
            .accounts
            .lock()
            .get(&name)
            .filter(|(known, account)| *known == login && account.region() == eks.region)
            .cloned();
        let account = known.map_or_else(|| Arc::new(self.account(&eks.region, login.clone())), |(_, account)| account);
        let (given, home) =
            (&account.identity().await?.account_id, cluster.status.eks.as_ref().map_or("", |seen| &seen.account_id));
        if !home.is_empty() && home != given {
            return Err(Cause::new(
                "AccountChanged",
                format!("the cluster is in the AWS account {home}, and the credentials are of {given}"),
            ));
        }
        self.accounts.lock().insert(name, (login, account.clone()));
        Ok(account)
    }

    pub(crate) fn last_account(&self, cluster: &Name) -> Option<Arc<Account>> {
        self.accounts.lock().get(cluster).map(|(_, account)| account.clone())
    }

    pub(crate) fn forget(&self, cluster: &Name) {
        self.accounts.lock().remove(cluster);
    }
}
