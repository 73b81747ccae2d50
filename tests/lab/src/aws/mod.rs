//! A stand-in for EKS, IAM, STS, CloudFormation, and a little of EC2. All its clusters are one real control plane, which asks it about each token.

mod eks;
mod eks_http;
mod iam;
mod model;
mod moto;
mod network;
mod signature;
mod state;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Command, ControlPlane, HttpServer, Scratch, tools};
pub(crate) use eks_http::json_response;
pub use moto::Moto;
use signature::{Signed, secret_of};
use state::State;

type Observer = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Aws {
    pub plane: ControlPlane,
    server: HttpServer,
    shared: Arc<Shared>,
    home: Scratch,
}

#[derive(Default)]
struct Shared {
    /// By account id, which is also the end of each of its key ids.
    accounts: Mutex<HashMap<String, AwsAccount>>,
    /// The control plane's URL and CA.
    plane: OnceLock<(String, String)>,
}

/// An account with its own clusters, roles and faults, so that tests can share the fake.
#[derive(Clone)]
pub struct AwsAccount {
    pub id: String,
    state: Arc<Mutex<State>>,
    observer: Arc<Mutex<Option<Observer>>>,
}

impl Aws {
    pub fn start() -> Self {
        model::load();
        let (shared, home) = (Arc::new(Shared::default()), Scratch::new("aws"));
        let handler = shared.clone();
        let server = HttpServer::start(None, move |request| handler.answer(&request));
        let plane = ControlPlane::workload_of_a_cloud(&format!("{}/authenticate", server.url()));
        shared.plane.set((plane.url(), BASE64_STANDARD.encode(plane.client_ca().pem()))).unwrap();
        Self { plane, server, shared, home }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// What it says to a request that has come another way. Of ECR it checks only the signature.
    pub(crate) fn handler(&self) -> impl Fn(&Request<Vec<u8>>) -> Response<Vec<u8>> + use<> {
        let shared = self.shared.clone();
        move |request| shared.answer(request)
    }

    pub fn account(&self) -> AwsAccount {
        let mut accounts = self.shared.accounts.lock();
        let id = (100_000_000_000 + accounts.len()).to_string();
        let state = State::new(&id, self.shared.plane.get().unwrap().clone());
        accounts
            .entry(id.clone())
            .or_insert(AwsAccount { id, state: Arc::new(state.into()), observer: Arc::default() })
            .clone()
    }

    /// The real AWS CLI, as the account's user. Only a call that stays on this machine may be given.
    pub fn cli(&self, account: &AwsAccount, arguments: &str) -> Command {
        let command = Command::isolated(tools::python(), self.home.path()).args("-m awscli").args(arguments);
        let keys = account.credentials();
        let command = keys
            .as_object()
            .unwrap()
            .iter()
            .fold(command, |command, (key, value)| command.env(key, value.as_str().unwrap()));
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_ENDPOINT_URL_EKS", self.url())
    }
}

impl Shared {
    fn account_of(&self, signed: &Signed) -> Option<AwsAccount> {
        let account = self.accounts.lock().get(signed.key_id.get(4..)?).cloned();
        account.filter(|_| signed.is_by(&secret_of(&signed.key_id)))
    }

    fn answer(&self, request: &Request<Vec<u8>>) -> Response<Vec<u8>> {
        if request.uri().path() == "/authenticate" {
            let review: Value = serde_json::from_slice(request.body()).unwrap();
            let user = self.authenticate(review["spec"]["token"].as_str().unwrap_or_default());
            let status = json!({"authenticated": user.is_some(), "user": user});
            return json_response(
                200,
                &json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": status}),
            );
        }
        let signed = Signed::of_request(request).expect("the request is not signed");
        let Some(account) = self.account_of(&signed) else { return iam::error(403, "SignatureDoesNotMatch") };
        if signed.service == "ecr" {
            return json_response(200, &json!({}));
        }
        let mut state = account.state.lock();
        let known = state.changes.len();
        let response = if signed.service == "eks" {
            state.answer_eks(&signed, request)
        } else {
            state.answer_query(&signed, request)
        };
        let change = state.changes.get(known).cloned();
        drop(state);
        if let Some((observer, change)) = { account.observer.lock().clone() }.zip(change) {
            observer(&change);
        }
        response
    }

    /// The user that a token stands for, if it was signed lately, for one of the signer's clusters that lets it in.
    fn authenticate(&self, token: &str) -> Option<Value> {
        let claim = Signed::of_token(token, "")?;
        let account = self.accounts.lock().get(claim.key_id.get(4..)?).cloned()?;
        let mut state = account.state.lock();
        let (principal, fresh) = (state.principal(&claim), claim.age() <= state.token_lifetime);
        let is_for = |cluster: &String| {
            Signed::of_token(token, cluster).is_some_and(|signed| signed.is_by(&secret_of(&signed.key_id)))
        };
        let cluster = state.names_below(&claim.region).into_iter().find(is_for).filter(|_| fresh)?;
        let is_admin = state.is_admin(&format!("{} {cluster}", claim.region), &principal)?;
        Some(json!({"username": principal, "groups": Vec::from_iter(is_admin.then_some("system:masters"))}))
    }
}

/// Resources are named `<region> <cluster>`, and below that `nodegroup <name>`, `addon <name>`, `entry <principal>` and
/// `identity <id>`; or else `role <name>`, `provider <ARN>`, `stack <name>` and `interface <id>`.
impl AwsAccount {
    /// The content of a Secret.
    pub fn credentials(&self) -> Value {
        let id = format!("AKIA{}", self.id);
        json!({"AWS_SECRET_ACCESS_KEY": secret_of(&id), "AWS_ACCESS_KEY_ID": id})
    }

    /// Makes a call as someone else would, and lets it finish at once. It is not among the `changes`.
    #[track_caller]
    pub fn by_hand(&self, region: &str, operation: &str, input: Value) {
        self.state.lock().by_hand(region, operation, &input);
    }

    /// Null if there is no such resource.
    pub fn get(&self, resource: &str) -> Value {
        let mut state = self.state.lock();
        state.settle(false);
        state.resources.get(resource).cloned().unwrap_or_default()
    }

    /// The names of all its resources.
    pub fn resources(&self) -> Vec<String> {
        self.state.lock().resources.keys().filter(|name| !name.starts_with("update ")).cloned().collect()
    }

    /// Adds a resource as someone else might, or with null removes it.
    pub fn put(&self, resource: &str, content: Value) {
        let resources = &mut self.state.lock().resources;
        resources.insert(resource.into(), content);
        resources.retain(|_, content| !content.is_null());
    }

    /// Changes a resource as AWS itself might.
    pub fn set(&self, resource: &str, field: &str, value: Value) {
        self.state.lock().resources.get_mut(resource).unwrap()[field] = value;
    }

    /// Each call that changed something, as `<operation> <subject>`.
    pub fn changes(&self) -> Vec<String> {
        self.state.lock().changes.clone()
    }

    /// Each call that was refused, as `<operation> <error>`.
    pub fn refusals(&self) -> Vec<String> {
        self.state.lock().refusals.clone()
    }

    /// Sets or lifts a fault. Its key is an operation or a region. `hold` keeps what the operation starts from finishing,
    /// `fail` makes that end badly, `deny` refuses the call, `deny-later-pages` too, `throttle` answers 429, and
    /// `roll-back` makes a stack fail.
    pub fn fault(&self, key: &str, fault: Option<&'static str>) {
        let faults = &mut self.state.lock().faults;
        faults.remove(key);
        faults.extend(fault.map(|fault| (key.to_owned(), fault)));
    }

    pub fn set_token_lifetime(&self, lifetime: Duration) {
        self.state.lock().token_lifetime = lifetime;
    }

    /// Calls `observer` after each change, before its answer is sent.
    pub fn on_change(&self, observer: impl Fn(&str) + Send + Sync + 'static) {
        *self.observer.lock() = Some(Arc::new(observer));
    }
}
