//! For a cluster whose agent adds the credentials. Whatever gets in has the agent's rights, so it takes a password.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response, StatusCode, header::PROXY_AUTHORIZATION};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use outfitter_api::describe;
use serde_json::json;
use tokio::{net::TcpStream, sync::watch::Receiver};
use tower::BoxError;

use crate::connection::{forward::for_forwarding, session::Session};

/// Answers as an HTTP proxy, and sends to the cluster whatever host is asked for. It goes on with each new tunnel.
pub(super) async fn carry(client: TcpStream, sessions: Receiver<Arc<Session>>, login: String) -> hyper::Result<()> {
    let expected = format!("Basic {}", BASE64_STANDARD.encode(login));
    let answer = |request: Request<Incoming>| {
        let is_admitted = request.headers().get(PROXY_AUTHORIZATION).is_some_and(|given| *given == expected);
        let session = sessions.borrow().clone();
        async move {
            if !is_admitted {
                return failure(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "it takes a password");
            }
            let forwarded = async { Ok::<_, BoxError>(session.forward(for_forwarding(request).await?).await?) };
            forwarded.await.or_else(|error| failure(StatusCode::BAD_GATEWAY, &describe(&*error)))
        }
    };
    http1::Builder::new().serve_connection(TokioIo::new(client), service_fn(answer)).await
}

fn failure(code: StatusCode, message: &str) -> http::Result<Response<Body>> {
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
    Response::builder()
        .status(code)
        .header("content-type", "application/json")
        .body(status.to_string().into_bytes().into())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use serde_json::Value;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::{Connection, Relay};

    #[tokio::test]
    async fn only_the_password_gets_in_and_no_identity_passes() {
        let echo = async |request: Request<Body>| {
            Ok::<_, Infallible>(Response::new(Body::from(
                format!("{} {:?}", request.uri(), request.headers()).into_bytes(),
            )))
        };
        let clients = Arc::new(move |_| Ok(kube::Client::new(tower::service_fn(echo), "")));
        let connection = Connection::new(Session::tunnelled("http://a.agent".parse().unwrap(), clients).unwrap());
        let mut kubeconfig = connection.session().kubeconfig();
        let _relay = Relay::open(&connection, None, &mut kubeconfig).unwrap();
        let proxy = kubeconfig["clusters"][0]["cluster"].get("proxy-url").and_then(Value::as_str).unwrap();
        let (login, address) = proxy.strip_prefix("http://").unwrap().split_once('@').unwrap();
        for (login, expected) in [(login, r#"/api?a=b {"accept": "text"}"#), ("outfitter:guess", "it takes a password")]
        {
            let (mut stream, login) = (TcpStream::connect(address).await.unwrap(), BASE64_STANDARD.encode(login));
            let headers = format!("accept: text\r\nimpersonate-user: x\r\nproxy-authorization: Basic {login}");
            let request = format!("GET http://other/api?a=b HTTP/1.1\r\nconnection: close\r\n{headers}\r\n\r\n");
            stream.write_all(request.as_bytes()).await.unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).await.unwrap();
            assert!(answer.contains(expected), "{answer}");
        }
    }
}
