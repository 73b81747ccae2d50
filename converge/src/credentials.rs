//! From a spec's credentials to an identity in a cloud.

use std::{collections::BTreeMap, sync::Arc};

use outfitter_api::{
    AwsAccess, AzureCloud, AzureSubscription, Cause, Eks, ManagedCluster, NameRef, NamespacedName, Reason,
};
use outfitter_cloud::{Account, Aws, Azure, AzureLogin, Google, GoogleIdentity, Keys};
use outfitter_drivers::AwsAccounts;
use outfitter_remote::{Hub, Waker};

use crate::queue::PerObject;

#[derive(Debug, Clone, Default)]
pub struct CloudSettings {
    /// The namespaces that may use the server's own identity.
    pub ambient_namespaces: Vec<String>,
    pub aws_endpoint: Option<String>,
    pub azure_endpoint: Option<String>,
    pub google_endpoint: Option<String>,
}

/// A Secret's name and content. `None` stands for the server's own identity.
pub(crate) type Given = Option<(String, BTreeMap<String, Vec<u8>>)>;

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

    pub(crate) async fn read(&self, namespace: &str, secret: Option<&NameRef>, waker: &Waker) -> Result<Given, Cause> {
        let Some(NameRef { name }) = secret else { return Ok(None) };
        Ok(Some((name.clone(), self.hub.secret(NamespacedName::new(namespace, name), waker).await?.data.clone())))
    }

    /// Every login passes here.
    fn permitted<'a>(&self, namespace: &str, given: &'a Given) -> Result<Option<Secret<'a>>, Cause> {
        if given.is_none() && !self.settings.ambient_namespaces.iter().any(|allowed| allowed == namespace) {
            let message =
                format!("give a Secret with credentials: --ambient-credentials-namespaces does not list {namespace:?}");
            return Err(Cause::new(Reason::NoCredentials, message));
        }
        Ok(given.as_ref().map(|(name, data)| Secret { name, data }))
    }

    pub(crate) fn azure(&self, namespace: &str, cloud: AzureCloud, given: &Given) -> Result<Azure, Cause> {
        let login = match self.permitted(namespace, given)? {
            Some(secret) => AzureLogin::Secret {
                tenant: secret.text("AZURE_TENANT_ID")?,
                client: secret.text("AZURE_CLIENT_ID")?,
                secret: secret.text("AZURE_CLIENT_SECRET")?,
            },
            None => AzureLogin::Workload,
        };
        Ok(Azure::new(self.settings.azure_endpoint.as_deref(), cloud, login)?)
    }

    pub(crate) async fn azure_of(
        &self,
        namespace: &str,
        at: &AzureSubscription,
        waker: &Waker,
    ) -> Result<Azure, Cause> {
        self.azure(namespace, at.cloud, &self.read(namespace, at.credentials_secret_ref.as_ref(), waker).await?)
    }

    pub(crate) fn google(&self, namespace: &str, given: &Given) -> Result<Google, Cause> {
        const KEY: &str = "credentials.json";
        let identity = match self.permitted(namespace, given)? {
            Some(secret) => GoogleIdentity::of_key(&secret.text(KEY)?).map_err(|why| {
                Cause::new(Reason::InvalidCredentials, format!("{KEY} of Secret {:?} {why}", secret.name))
            })?,
            None => GoogleIdentity::of_workload()?,
        };
        Ok(Google::new(self.settings.google_endpoint.as_deref(), identity)?)
    }

    pub(crate) fn aws_in(&self, region: &str, namespace: &str, given: &Given) -> Result<Account, Cause> {
        Ok(self.aws.account(region, self.permitted(namespace, given)?.map(aws_keys).transpose()?, None))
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
        let given = self.read(namespace, access.credentials_secret_ref.as_ref(), waker).await?;
        let role = Some(access.assume_role_arn.clone()).filter(|role| !role.is_empty());
        Ok(AwsLogin { keys: self.permitted(namespace, &given)?.map(aws_keys).transpose()?, role })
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

#[derive(Clone, Copy)]
struct Secret<'a> {
    name: &'a str,
    data: &'a BTreeMap<String, Vec<u8>>,
}

impl Secret<'_> {
    /// Without the newline that `echo` leaves, or the byte order mark that Windows does.
    fn text(self, key: &str) -> Result<String, Cause> {
        let Self { name, data } = self;
        let missing = || {
            Cause::new(
                Reason::KeyNotFound,
                format!("Secret {name:?} has no key {key:?}; its keys are {:?}", data.keys()),
            )
        };
        Ok(String::from_utf8_lossy(data.get(key).ok_or_else(missing)?).trim_start_matches('\u{feff}').trim().into())
    }
}

fn aws_keys(secret: Secret) -> Result<Keys, Cause> {
    let session_token = secret.text("AWS_SESSION_TOKEN").ok().filter(|token| !token.is_empty());
    let keys =
        Keys { id: secret.text("AWS_ACCESS_KEY_ID")?, secret: secret.text("AWS_SECRET_ACCESS_KEY")?, session_token };
    // Two of them go into headers.
    if !keys.session_token.iter().chain([&keys.id]).all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        let message = format!("Secret {:?} has a key with spaces or control characters", secret.name);
        return Err(Cause::new(Reason::InvalidCredentials, message));
    }
    Ok(keys)
}
