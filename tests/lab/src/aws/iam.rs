//! The few operations of IAM and STS that are needed. They take forms, and give XML.

use std::collections::HashMap;

use http::{Request, Response};
use serde_json::json;

use super::signature::{Signed, secret_of};
use super::state::State;

pub(super) fn error(status: u16, code: &str) -> Response<Vec<u8>> {
    let body = format!(
        "<ErrorResponse><Error><Code>{code}</Code><Message>refused by the lab</Message></Error></ErrorResponse>"
    );
    Response::builder().status(status).body(body.into_bytes()).unwrap()
}

impl State {
    pub(super) fn answer_query(&mut self, signed: &Signed, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        let form: HashMap<_, _> = form_urlencoded::parse(request.body()).into_owned().collect();
        let action = &form["Action"];
        match self.query(signed, action, |field| form.get(field).cloned().unwrap_or_default()) {
            Ok(result) => {
                if signed.service == "iam" && !action.starts_with(['G', 'L']) {
                    self.changes.push(action.clone());
                }
                Response::new(
                    format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>")
                        .into_bytes(),
                )
            }
            Err((status, code)) => {
                self.refusals.push(format!("{action} {code}"));
                error(status, code)
            }
        }
    }

    fn query(
        &mut self,
        signed: &Signed,
        action: &str,
        field: impl Fn(&str) -> String,
    ) -> Result<String, (u16, &'static str)> {
        let (role, id) = (format!("role {}", field("RoleName")), self.id.clone());
        match action {
            "GetCallerIdentity" => {
                let arn = self.principal(signed);
                let session = arn
                    .split_once(":role/")
                    .map(|(_, path)| format!("arn:aws:sts::{id}:assumed-role/{}/s", path.rsplit('/').next().unwrap()));
                return Ok(format!("<Arn>{}</Arn><Account>{id}</Account>", session.unwrap_or(arn)));
            }
            "AssumeRole" => {
                self.assumed_role = field("RoleArn");
                let keys = format!(
                    "<AccessKeyId>ASIA{id}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey>",
                    secret_of(&format!("ASIA{id}"))
                );
                return Ok(format!(
                    "<Credentials>{keys}<SessionToken>a+b/c=</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>"
                ));
            }
            "CreateRole" if self.resources.contains_key(&role) => return Err((409, "EntityAlreadyExists")),
            "CreateRole" => {
                let tag =
                    format!("<Key>{}</Key><Value>{}</Value>", field("Tags.member.1.Key"), field("Tags.member.1.Value"));
                let xml = format!(
                    "<Role><Arn>arn:aws:iam::{id}:role/{}</Arn><Tags><member>{tag}</member></Tags></Role>",
                    field("RoleName")
                );
                self.resources.insert(role.clone(), json!({"xml": xml}));
            }
            _ => {}
        }
        let xml = self.resources.get(&role).ok_or((404, "NoSuchEntity"))?["xml"].as_str().unwrap().to_owned();
        let policies = self.policies.entry(role.clone()).or_default();
        match action {
            "ListAttachedRolePolicies" => {
                return Ok(policies
                    .iter()
                    .map(|arn| format!("<member><PolicyArn>{arn}</PolicyArn></member>"))
                    .collect());
            }
            "AttachRolePolicy" => *policies = vec![field("PolicyArn")],
            "DetachRolePolicy" => policies.retain(|arn| *arn != field("PolicyArn")),
            "DeleteRole" if policies.is_empty() => _ = self.resources.remove(&role),
            "DeleteRole" => return Err((409, "DeleteConflict")),
            _ => {}
        }
        Ok(xml)
    }
}
