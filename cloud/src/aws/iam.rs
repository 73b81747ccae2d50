//! Roles, and a cluster's OIDC provider.

use roxmltree::Node;
use serde_json::json;

use super::{
    Account,
    query::{Service::Iam, elements, tags, text},
};
use crate::{Result, Tags, error::ignore_not_found};

pub struct Role {
    pub arn: String,
    pub tags: Tags,
}

pub struct OidcProvider {
    pub tags: Tags,
}

fn role(document: Node) -> Role {
    Role { arn: text(document, "Arn"), tags: tags(document) }
}

impl Account {
    pub async fn role(&self, name: &str) -> Result<Option<Role>> {
        ignore_not_found(self.call(Iam, "GetRole", &[("RoleName", name)], role).await)
    }

    /// A role that the AWS service `principal` may assume.
    pub async fn create_role(&self, name: &str, principal: &str, (key, value): (&str, &str)) -> Result<Role> {
        let statement = json!({"Effect": "Allow", "Principal": {"Service": principal}, "Action": "sts:AssumeRole"});
        let trust = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let fields = [
            ("RoleName", name),
            ("AssumeRolePolicyDocument", &trust),
            ("Tags.member.1.Key", key),
            ("Tags.member.1.Value", value),
        ];
        self.call(Iam, "CreateRole", &fields, role).await
    }

    async fn attached_policies(&self, role: &str) -> Result<Vec<String>> {
        let arns = |page: Node| elements(page, "PolicyArn").map(|arn| text(arn, "PolicyArn")).collect();
        self.list(Iam, "ListAttachedRolePolicies", &[("RoleName", role)], arns).await
    }

    /// Those of AWS's own `policies` that the role does not have yet.
    pub async fn attach_policies(&self, role: &str, policies: &[&str]) -> Result<()> {
        let attached = self.attached_policies(role).await?;
        for arn in policies.iter().map(|policy| self.partition().policy(policy)) {
            if !attached.contains(&arn) {
                self.call(Iam, "AttachRolePolicy", &[("RoleName", role), ("PolicyArn", &arn)], |_| ()).await?;
            }
        }
        Ok(())
    }

    pub async fn delete_role(&self, name: &str) -> Result<()> {
        for policy in self.attached_policies(name).await? {
            ignore_not_found(
                self.call(Iam, "DetachRolePolicy", &[("RoleName", name), ("PolicyArn", &policy)], |_| ()).await,
            )?;
        }
        ignore_not_found(self.call(Iam, "DeleteRole", &[("RoleName", name)], |_| ()).await).map(drop)
    }

    pub async fn oidc_provider_arn(&self, issuer: &str) -> Result<String> {
        let identity = self.identity().await?;
        let issuer = issuer.trim_start_matches("https://");
        Ok(format!("arn:{}:iam::{}:oidc-provider/{issuer}", identity.partition, identity.account_id))
    }

    pub async fn oidc_provider(&self, arn: &str) -> Result<Option<OidcProvider>> {
        let read = |document: Node| OidcProvider { tags: tags(document) };
        ignore_not_found(self.call(Iam, "GetOpenIDConnectProvider", &[("OpenIDConnectProviderArn", arn)], read).await)
    }

    pub async fn create_oidc_provider(&self, issuer: &str, (key, value): (&str, &str)) -> Result<()> {
        let fields = [
            ("Url", issuer),
            ("ClientIDList.member.1", "sts.amazonaws.com"),
            ("Tags.member.1.Key", key),
            ("Tags.member.1.Value", value),
        ];
        self.call(Iam, "CreateOpenIDConnectProvider", &fields, |_| ()).await
    }

    pub async fn delete_oidc_provider(&self, arn: &str) -> Result<()> {
        ignore_not_found(
            self.call(Iam, "DeleteOpenIDConnectProvider", &[("OpenIDConnectProviderArn", arn)], |_| ()).await,
        )
        .map(drop)
    }
}
