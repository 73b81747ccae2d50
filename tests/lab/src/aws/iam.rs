//! The few operations of IAM and STS that are needed. They take forms, and give XML.

use std::collections::HashMap;

use http::{Request, Response};
use serde_json::json;

use super::signature::{Signed, secret_of};
use super::state::State;

pub(super) fn error(status: u16, code: &str) -> Response<Vec<u8>> {
    let message = if code == "ValidationError" { "Stack with that id does not exist" } else { "refused by the lab" };
    let body = format!("<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>");
    Response::builder().status(status).body(body.into_bytes()).unwrap()
}

fn tag(field: impl Fn(&str) -> String) -> String {
    let [key, value] = ["Key", "Value"].map(|part| field(&format!("Tags.member.1.{part}")));
    format!("<Tags><member><Key>{key}</Key><Value>{value}</Value></member></Tags>")
}

impl State {
    pub(super) fn answer_query(&mut self, signed: &Signed, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        let form: HashMap<_, _> = form_urlencoded::parse(request.body()).into_owned().collect();
        let action = &form["Action"];
        let field = |field: &str| form.get(field).cloned().unwrap_or_default();
        let outcome = match signed.service.as_str() {
            "cloudformation" | "ec2" => self.network(action, &form),
            _ if action.contains("OpenID") => self.provider(action, field),
            _ => self.query(signed, action, field),
        };
        match outcome {
            Ok(result) => {
                if signed.service != "sts" && !["Get", "List", "Describe"].iter().any(|verb| action.starts_with(verb)) {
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

    fn provider(&mut self, action: &str, field: impl Fn(&str) -> String) -> Result<String, (u16, &'static str)> {
        let made =
            format!("provider arn:aws:iam::{}:oidc-provider/{}", self.id, field("Url").trim_start_matches("https://"));
        let named = format!("provider {}", field("OpenIDConnectProviderArn"));
        let found = match action {
            "CreateOpenIDConnectProvider" if self.resources.contains_key(&made) => {
                return Err((409, "EntityAlreadyExists"));
            }
            "CreateOpenIDConnectProvider" => {
                Some(self.resources.entry(made).or_insert(json!({"xml": tag(&field)})).clone())
            }
            "DeleteOpenIDConnectProvider" => self.resources.remove(&named),
            _ => self.resources.get(&named).cloned(),
        };
        Ok(found.ok_or((404, "NoSuchEntity"))?["xml"].as_str().unwrap().into())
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
                let xml =
                    format!("<Role><Arn>arn:aws:iam::{id}:role/{}</Arn>{}</Role>", field("RoleName"), tag(&field));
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
            "AttachRolePolicy" if !policies.contains(&field("PolicyArn")) => policies.push(field("PolicyArn")),
            "DetachRolePolicy" => policies.retain(|arn| *arn != field("PolicyArn")),
            "DeleteRole" if policies.is_empty() => _ = self.resources.remove(&role),
            "DeleteRole" => return Err((409, "DeleteConflict")),
            _ => {}
        }
        Ok(xml)
    }
}
