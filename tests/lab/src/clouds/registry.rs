//! ECR, ACR and Artifact Registry: each checks its own kind of login, in front of a real registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::{State, form, google, header, tokens::Tokens};
use crate::{Api, aws::json_response};

pub(super) const ECR: &str = "111122223333.dkr.ecr.eu-west-1.amazonaws.com";
pub(super) const ACR: &str = "lab.azurecr.io";
pub(super) const GAR: &str = "europe-docker.pkg.dev";

/// `checked` is what AWS has said of the request's signature.
pub(super) fn ecr_token(tokens: &mut Tokens, checked: Response<Vec<u8>>) -> Response<Vec<u8>> {
    let (pair, expiry) = (format!("AWS:{}", tokens.issue(ECR)), (Timestamp::now() + tokens.lifetime).as_second());
    let answer =
        json!({"authorizationData": [{"authorizationToken": BASE64_STANDARD.encode(pair), "expiresAt": expiry}]});
    if checked.status().is_success() { json_response(200, &answer) } else { checked }
}

pub(super) fn answer(state: &Mutex<State>, backend: &str, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
    let (host, path, mut state) = (header(request, "host"), request.uri().path(), state.lock());
    if path == "/oauth2/exchange" {
        let form = form(request.body());
        let is_valid = state.tokens.is_valid(&form["access_token"], "https://containerregistry.azure.net")
            && form["service"] == host;
        return json_response(if is_valid { 200 } else { 401 }, &json!({"refresh_token": state.tokens.issue(ACR)}));
    }
    let (user, audience) = match host {
        ECR => ("AWS:", ECR),
        ACR => ("00000000-0000-0000-0000-000000000000:", ACR),
        _ => ("oauth2accesstoken:", google::AUDIENCE),
    };
    let (scheme, credential) = header(request, "authorization").split_once(' ').unwrap_or_default();
    let login = String::from_utf8(BASE64_STANDARD.decode(credential).unwrap_or_default()).unwrap_or_default();
    let is_logged_in = login.strip_prefix(user).is_some_and(|token| state.tokens.is_valid(token, audience));
    // ECR takes the login itself, and the others exchange it.
    let challenge = if host == ECR {
        "Basic realm=\"ecr\"".into()
    } else {
        format!("Bearer realm=\"https://{host}/token\",service=\"{host}\"")
    };
    match (path, scheme) {
        ("/token", "Basic") if is_logged_in => json_response(200, &json!({"token": state.tokens.issue("pull")})),
        _ if (host == ECR && is_logged_in) || state.tokens.is_valid(credential, "pull") => {
            drop(state);
            let reply = Api::new(&format!("http://{backend}"), "")
                .request("GET", path)
                .header("accept", header(request, "accept"))
                .send();
            Response::builder().status(reply.code).body(reply.body).unwrap()
        }
        _ => Response::builder().status(401).header("www-authenticate", challenge).body(Vec::new()).unwrap(),
    }
}
