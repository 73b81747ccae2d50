//! Passing on someone else's request, with a session's credentials.

use http::{
    Request, Response,
    header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, IF_NONE_MATCH, USER_AGENT},
};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use kube::client::Body;
use tower::BoxError;

use super::{session::Session, transport::BODY_LIMIT};

/// It keeps no host, and no header that could say who asks.
pub(crate) async fn for_forwarding(request: Request<Incoming>) -> Result<Request<Body>, BoxError> {
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut request = Request::builder().method(head.method).uri(path);
    for name in [ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, IF_NONE_MATCH, USER_AGENT] {
        request = head.headers.get_all(&name).iter().fold(request, |request, value| request.header(&name, value));
    }
    Ok(request.body(Limited::new(body, BODY_LIMIT).collect().await?.to_bytes().into())?)
}

impl Session {
    pub(crate) async fn forward(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let client = if is_watch { self.client_for_watches()? } else { self.client.clone() };
        client.send(request).await
    }
}
