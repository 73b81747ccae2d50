//! Google's OAuth service, a pod's metadata server, and the two operations of GKE.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Request;
use serde_json::{Value, json};

use super::{Answer, Clouds, State, descriptions, form, header};

pub(super) const AUDIENCE: &str = "google";

impl Clouds {
    /// The content of a Secret.
    pub fn google_credentials(&self) -> Value {
        let key = json!({
            "type": "service_account", "project_id": "p", "private_key_id": "1", "client_email": "lab@p.iam.gserviceaccount.com",
            "private_key": self.state.lock().google_key.serialize_pem(), "token_uri": "https://127.0.0.1:1/not-to-be-used",
        });
        json!({"credentials.json": format!("\u{feff}{key:#}\n").replace('\n', "\r\n")})
    }

    pub fn put_gke(&self, project: &str, location: &str, name: &str, labels: Value) {
        let mut state = self.state.lock();
        let (endpoint, authority) = state.plane.clone();
        let cluster = json!({
            "name": name, "location": location, "resourceLabels": labels, "status": "RUNNING", "endpoint": endpoint,
            "masterAuth": {"clusterCaCertificate": authority},
            "controlPlaneEndpointsConfig": {"dnsEndpointConfig": {"endpoint": "a.invalid", "allowExternalTraffic": false}, "ipEndpointsConfig": {"enabled": true}},
        });
        state.clusters.insert(format!("/v1/projects/{project}/locations/{location}/clusters/{name}"), cluster);
    }

    pub fn refuse_next_google_token(&self) {
        self.state.lock().refuses_next_token = true;
    }

    /// Listings say that it cannot be reached.
    pub fn set_missing_zone(&self, zone: Option<&str>) {
        self.state.lock().missing_zone = zone.map(Into::into);
    }
}

fn error(code: u16, status: &str) -> Answer {
    (code, json!({"error": {"code": code, "status": status, "message": "refused by the lab"}}))
}

impl State {
    pub(super) fn google_token(&mut self, request: &Request<Vec<u8>>) -> Answer {
        if std::mem::take(&mut self.refuses_next_token) {
            return error(403, "PERMISSION_DENIED");
        }
        let is_signed = || {
            let form = form(request.body());
            let (signed, signature) = form.get("assertion")?.rsplit_once('.')?;
            let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, self.google_key.public_key_raw());
            key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
            let claims: Value =
                serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split('.').nth(1)?).ok()?).ok()?;
            Some(claims["aud"] == "https://oauth2.googleapis.com/token" && form["grant_type"].ends_with(":jwt-bearer"))
        };
        if header(request, "metadata-flavor") != "Google" && is_signed() != Some(true) {
            return (400, json!({"error": "invalid_grant", "error_description": "Invalid JWT Signature."}));
        }
        (
            200,
            json!({"access_token": self.tokens.issue(AUDIENCE), "expires_in": self.tokens.lifetime.as_secs(), "token_type": "Bearer"}),
        )
    }

    pub(super) fn gke(&mut self, request: &Request<Vec<u8>>) -> Answer {
        let path = request.uri().path();
        let answer = match (self.refusal(request, AUDIENCE), path.strip_suffix("-/clusters")) {
            (Some(401), _) => return error(401, "UNAUTHENTICATED"),
            (Some(status), _) => return error(status, "RESOURCE_EXHAUSTED"),
            (None, Some(project)) => {
                let is_listed = |(path, it): &(&String, &Value)| {
                    path.starts_with(project) && it["location"].as_str() != self.missing_zone.as_deref()
                };
                let clusters = Vec::from_iter(self.clusters.iter().filter(is_listed).map(|(_, cluster)| cluster));
                json!({"clusters": clusters, "missingZones": Vec::from_iter(&self.missing_zone)})
            }
            (None, None) if let Some(cluster) = self.clusters.get(path) => cluster.clone(),
            (None, None) => return error(404, "NOT_FOUND"),
        };
        descriptions::check_gke(request, &answer).unwrap();
        (200, answer)
    }
}
