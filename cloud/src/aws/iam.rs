//! The control plane's role. IAM's SDK crate takes gigabytes to build, so these few calls are signed here.

use roxmltree::{Document, Node};
use serde_json::json;

use super::{Account, sigv4::UnsignedRequest};
use crate::{Error, Result, Tags, error::ignore_not_found};

const FORM: &str = "application/x-www-form-urlencoded; charset=utf-8";

pub struct Role {
    pub arn: String,
    pub tags: Tags,
}

fn elements<'a>(within: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    within.descendants().filter(move |node| node.tag_name().name() == name)
}

fn text(within: Node, name: &str) -> String {
    within
        .descendants()
        .find(|node| node.tag_name().name() == name)
        .and_then(|node| node.text())
        .unwrap_or_default()
        .into()
}

fn role(document: Node) -> Role {
    let tags = elements(document, "member").map(|tag| (text(tag, "Key"), text(tag, "Value")));
    Role { arn: text(document, "Arn"), tags: tags.collect() }
}

impl Account {
    pub async fn role(&self, name: &str) -> Result<Option<Role>> {
        ignore_not_found(self.call_iam("GetRole", &[("RoleName", name)], role).await)
    }

    pub async fn create_cluster_role(&self, name: &str, (key, value): (&str, &str)) -> Result<Role> {
        let statement =
            json!({"Effect": "Allow", "Principal": {"Service": "eks.amazonaws.com"}, "Action": "sts:AssumeRole"});
        let trust = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let fields = [
            ("RoleName", name),
            ("AssumeRolePolicyDocument", &trust),
            ("Tags.member.1.Key", key),
            ("Tags.member.1.Value", value),
        ];
        self.call_iam("CreateRole", &fields, role).await
    }

    /// Doing it again changes nothing.
    pub async fn attach_cluster_policy(&self, role: &str) -> Result<()> {
        let policy = format!("arn:{}:iam::aws:policy/AmazonEKSClusterPolicy", self.identity().await?.partition);
        self.call_iam("AttachRolePolicy", &[("RoleName", role), ("PolicyArn", &policy)], |_| ()).await
    }

    pub async fn delete_role(&self, name: &str) -> Result<()> {
        let (mut policies, mut marker) = (Vec::new(), String::new());
        loop {
            let fields = [("RoleName", name), ("Marker", &marker)];
            let page = |document: Node| {
                (
                    elements(document, "PolicyArn").map(|arn| text(arn, "PolicyArn")).collect::<Vec<_>>(),
                    text(document, "Marker"),
                )
            };
            let (found, next) = self
                .call_iam("ListAttachedRolePolicies", &fields[..if marker.is_empty() { 1 } else { 2 }], page)
                .await?;
            policies.extend(found);
            if next.is_empty() || next == marker {
                break;
            }
            marker = next;
        }
        for policy in &policies {
            ignore_not_found(
                self.call_iam("DetachRolePolicy", &[("RoleName", name), ("PolicyArn", policy)], |_| ()).await,
            )?;
        }
        ignore_not_found(self.call_iam("DeleteRole", &[("RoleName", name)], |_| ()).await).map(drop)
    }

    async fn call_iam<T>(&self, action: &str, fields: &[(&str, &str)], read: impl FnOnce(Node) -> T) -> Result<T> {
        let (url, region) = match self.identity().await?.partition.as_str() {
            "aws-cn" => ("https://iam.cn-north-1.amazonaws.com.cn/", "cn-north-1"),
            "aws-us-gov" => ("https://iam.us-gov.amazonaws.com/", "us-gov-west-1"),
            _ => ("https://iam.amazonaws.com/", "us-east-1"),
        };
        let url = self.endpoint.as_deref().unwrap_or(url);
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", "2010-05-08")])
            .extend_pairs(fields)
            .finish();
        let unsigned = UnsignedRequest {
            service: "iam",
            region,
            method: "POST",
            url,
            header: ("content-type", FORM),
            body: &body,
        };
        let signature = unsigned.sign(self.credentials.current().await?, Default::default())?;
        let request = crate::http::client()?.post(url).header("content-type", FORM).body(body);
        let request = signature.headers().fold(request, |request, (name, value)| request.header(name, value));
        let response = request.send().await.map_err(|error| Error::unavailable(action, &error))?;
        let (status, body) =
            (response.status(), response.text().await.map_err(|error| Error::unavailable(action, &error))?);
        match Document::parse(&body) {
            Ok(document) if status.is_success() => Ok(read(document.root())),
            Ok(document) => Err(Error::from_response(
                action,
                status.as_u16(),
                &text(document.root(), "Code"),
                &text(document.root(), "Message"),
            )),
            Err(_) => Err(Error::from_response(action, status.as_u16(), "", "the answer is not XML")),
        }
    }
}
