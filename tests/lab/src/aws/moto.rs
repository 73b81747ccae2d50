//! moto, an implementation of AWS that is not ours, to check the fake against.

use std::net::{Ipv4Addr, TcpStream};

use http::{Request, Response};
use serde_json::Value;

use crate::wait::runtime;
use crate::{Command, HttpServer, Port, Process, Scratch, refused_url, tools};

pub struct Moto {
    relay: HttpServer,
    _process: Process,
    port: Port,
    home: Scratch,
}

impl Moto {
    pub fn start() -> Self {
        let (home, port) = (Scratch::new("moto"), Port::reserve());
        let process = Command::isolated(tools::python(), home.path())
            .env("MOTO_IAM_LOAD_MANAGED_POLICIES", "true")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .args(&format!("-m moto.server -H 127.0.0.1 -p {}", port.number))
            .spawn();
        process.wait_until("moto to listen", || {
            TcpStream::connect((Ipv4Addr::LOCALHOST, port.number)).map(drop).map_err(|error| error.to_string())
        });
        let url = port.url("http");
        Self {
            relay: HttpServer::start(None, move |request| runtime().block_on(relay(&url, request))),
            _process: process,
            port,
            home,
        }
    }

    /// moto gives each cluster an endpoint in AWS's real domain. Answers from this URL have a loopback one in its place.
    pub fn url(&self) -> String {
        self.relay.url()
    }

    /// What the AWS CLI gets from moto, or null.
    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Value {
        let command = Command::isolated(tools::python(), self.home.path())
            .env("AWS_ACCESS_KEY_ID", "lab")
            .env("AWS_SECRET_ACCESS_KEY", "lab")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .args(&format!("-m awscli --output json --endpoint-url {} {arguments}", self.port.url("http")));
        serde_json::from_str(&command.ok()).unwrap_or_default()
    }
}

async fn relay(url: &str, request: Request<Vec<u8>>) -> Response<Vec<u8>> {
    let ((head, body), client) = (request.into_parts(), reqwest::Client::builder().no_proxy().build().unwrap());
    let answer = client
        .request(head.method, format!("{url}{}", head.uri))
        .headers(head.headers)
        .body(body)
        .send()
        .await
        .unwrap();
    let (status, mut headers, mut body) =
        (answer.status(), answer.headers().clone(), answer.bytes().await.unwrap().to_vec());
    if let Ok(mut answer) = serde_json::from_slice::<Value>(&body) {
        answer.pointer_mut("/cluster/endpoint").into_iter().for_each(|endpoint| *endpoint = refused_url().into());
        body = answer.to_string().into_bytes();
    }
    headers.remove("content-length");
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}
