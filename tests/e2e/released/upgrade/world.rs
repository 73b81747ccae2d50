//! All that surrounds the server: a hub with Sveltos, two clusters, EKS and a chart repository.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use outfitter_lab::{Api, Aws, AwsAccount, Chart, ChartRepository, ControlPlane, HttpServer, Outfitter, Sveltos};
use serde_json::json;

use super::addresses::{self, Forwarder, HOST};

pub(super) struct World {
    pub(super) sveltos: Sveltos,
    _forwarder: Forwarder,
    _fronts: [HttpServer; 2],
    pub(super) charts: ChartRepository,
    pub(super) account: AwsAccount,
    pub(super) hub: ControlPlane,
    canary: ControlPlane,
    /// Its control plane is also the cluster `prod`.
    aws: Aws,
}

impl World {
    pub(super) fn start() -> Self {
        let ((sveltos, hub), canary, aws) = std::thread::scope(|scope| {
            let (canary, aws) = (scope.spawn(ControlPlane::workload), scope.spawn(Aws::start));
            let hub = ControlPlane::hub();
            ((Sveltos::start(&hub), hub), canary.join().unwrap(), aws.join().unwrap())
        });
        let (charts, account) = (ChartRepository::start(), aws.account());
        let fronts = [charts_front(&charts), eks_front(&aws.plane)];
        let forwarder = Forwarder::start(&[
            (addresses::CHARTS, fronts[0].url()),
            (addresses::EKS, fronts[1].url()),
            (addresses::CANARY, canary.url()),
            (addresses::PROD, aws.plane.url()),
        ]);
        hub.create_namespace("fleet");
        let credentials = json!({"metadata": {"name": "aws"}, "stringData": account.credentials()});
        hub.api().post("/api/v1/namespaces/fleet/secrets", &credentials).ok();
        Self { sveltos, _forwarder: forwarder, _fronts: fronts, charts, account, hub, canary, aws }
    }

    /// A server that does not run yet.
    pub(super) fn install(&self, flags: &[&str]) -> Outfitter {
        let common = ["--resync-interval", "2s", "--aws-endpoint-url", &self.aws.url()];
        Outfitter::install(&self.hub, crate::binary(), &[&common, flags].concat())
    }

    pub(super) fn planes(&self) -> [(&'static str, Api); 3] {
        [("hub", self.hub.api()), ("canary", self.canary.api()), ("prod", self.aws.plane.api())]
    }

    /// The client and the path for a key such as `prod /api/v1/namespaces/web`.
    pub(super) fn locate<'a>(&self, key: &'a str) -> (Api, &'a str) {
        let (plane, path) = key.split_once(' ').unwrap();
        (self.planes().into_iter().find(|(name, _)| *name == plane).unwrap().1, path)
    }

    pub(super) fn publish(&self, version: &str) {
        self.charts.publish(&Chart::empty("app", version).file("templates/app.yaml", include_str!("chart.yaml")));
    }
}

/// Serves the repository as `/public`, and behind a login as `/private`.
fn charts_front(charts: &ChartRepository) -> HttpServer {
    let (repository, login) = (Api::new(&charts.url(), ""), format!("Basic {}", BASE64_STANDARD.encode("lab:lab")));
    HttpServer::start(None, move |request| {
        let (folder, file) = request.uri().path()[1..].split_once('/').unwrap();
        if folder == "private" && request.headers().get("authorization").is_none_or(|given| *given != login) {
            return Response::builder().status(401).body(Vec::new()).unwrap();
        }
        let reply = repository.get(&format!("/{file}"));
        Response::builder().status(reply.code).body(reply.body).unwrap()
    })
}

/// An EKS cluster's certificate is always verified, so its endpoint needs one for `HOST`. It only serves reads.
fn eks_front(plane: &ControlPlane) -> HttpServer {
    let api = plane.api();
    HttpServer::start(Some(&plane.client_ca().server(&[HOST])), move |request| {
        let read = api.request("GET", request.uri().path());
        let reply = read.header("authorization", request.headers()["authorization"].to_str().unwrap()).send();
        Response::builder().status(reply.code).header("content-type", "application/json").body(reply.body).unwrap()
    })
}
