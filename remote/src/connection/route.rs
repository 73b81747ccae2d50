//! The way to an API server below its TLS: straight there or through its proxy, and past the address guard.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::connect::{
        Connected, Connection, HttpConnector,
        dns::Name,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{BoxError, Service, ServiceExt, service_fn, util::BoxCloneSyncService};
use url::Url;

use crate::{address, tls};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

pub(super) type Route = BoxCloneSyncService<Uri, TokioIo<Box<dyn Stream>>, BoxError>;

pub(super) fn route(config: &kube::Config) -> Result<Route, BoxError> {
    let resolver = service_fn(async |name: Name| address::resolve(name.as_str()).await.map(Vec::into_iter));
    let mut direct = HttpConnector::new_with_resolver(resolver);
    direct.enforce_http(false);
    direct.set_nodelay(true);
    let Some(proxy) = &config.proxy_url else { return Ok(erased(direct)) };

    let url = Url::parse(&proxy.to_string())?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = url.password().map(|password| (decoded(url.username()), decoded(password)));
    let at = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(1080));
    let (proxy, direct) = match url.scheme() {
        "socks5" => {
            let socks = SocksV5::new(format!("socks5://{at}").parse()?, direct);
            return Ok(erased(
                login.into_iter().fold(socks, |socks, (user, password)| socks.with_auth(user, password)),
            ));
        }
        "https" => {
            let authorities = config.root_cert.iter().flatten().map(|der| der.clone().into()).collect();
            (format!("https://{at}"), erased(HttpsConnector::from((direct, tls::client_config(authorities)?))))
        }
        _ => (format!("http://{at}"), erased(direct)),
    };
    let login = login.map(|(user, password)| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
    let login = login.map(TryInto::try_into).transpose()?;
    Ok(erased(login.into_iter().fold(Tunnel::new(proxy.parse()?, direct), Tunnel::with_auth)))
}

fn erased<S>(connector: S) -> Route
where
    S: Service<Uri, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    TokioIo<S::Response>: Stream,
{
    let boxed = |stream| TokioIo::new(Box::new(TokioIo::new(stream)) as Box<dyn Stream>);
    Route::new(connector.map_response(boxed).map_err(Into::into))
}
