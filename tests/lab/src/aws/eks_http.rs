//! EKS over HTTP: routing, injected faults and the record of calls.

use http::{Request, Response};
use serde_json::{Value, json};

use super::model;
use super::signature::Signed;
use super::state::{Call, State};

impl State {
    #[track_caller]
    pub(super) fn by_hand(&mut self, region: &str, operation: &str, input: &Value) {
        let principal = format!("arn:aws:iam::{}:user/someone", self.id);
        self.settle(true);
        self.perform(&Call { operation, region, principal, input }).unwrap();
        self.settle(true);
    }

    pub(super) fn answer_eks(&mut self, signed: &Signed, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        self.settle(false);
        let (operation, input) = model::route(request).unwrap();
        let call =
            Call { operation: &operation, region: &signed.region, principal: self.principal(signed), input: &input };
        let (status, error, message) = match self.faults.get(&operation).or(self.faults.get(&signed.region)).copied() {
            Some("throttle") => (429, "TooManyRequestsException", "Rate exceeded".into()),
            Some(fault) if fault == "deny" || (fault == "deny-later-pages" && !call.text("nextToken").is_empty()) => {
                (403, "AccessDeniedException", format!("not authorized to perform eks:{operation}"))
            }
            _ => match self.perform(&call) {
                Ok(output) => {
                    model::check_output(&operation, &output).unwrap();
                    if request.method() != "GET" {
                        self.changes.push(describe(&call));
                    }
                    return json_response(200, &output);
                }
                Err((error, message)) => (model::status_of(&operation, error).unwrap(), error, message),
            },
        };
        self.refusals.push(format!("{operation} {error}"));
        let mut response = json_response(status, &json!({"message": message}));
        response.headers_mut().insert("x-amzn-errortype", error.parse().unwrap());
        response
    }
}

fn describe(call: &Call) -> String {
    let setting = ["logging", "resourcesVpcConfig", "accessConfig", "deletionProtection"]
        .into_iter()
        .find(|member| call.input.get(member).is_some());
    let setting = setting.filter(|_| call.operation == "UpdateClusterConfig").unwrap_or_default();
    let last_part = |member| call.text(member).rsplit('/').next().unwrap();
    let members = ["nodegroupName", "addonName", "principalArn", "policyArn", "version", "addonVersion"].map(last_part);
    [call.operation, setting].into_iter().chain(members).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

pub(crate) fn json_response(status: u16, body: &Value) -> Response<Vec<u8>> {
    Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(body.to_string().into_bytes())
        .unwrap()
}
