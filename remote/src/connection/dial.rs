//! From credentials to clients.

use std::sync::Arc;

use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};

/// Makes clients for one set of credentials. No two share a connection.
pub type Clients = Arc<dyn Fn() -> kube::Result<kube::Client> + Send + Sync>;
pub type Dialer = Arc<dyn Fn(kube::Config) -> kube::Result<Clients> + Send + Sync>;

/// Its clients share their TLS sessions, which kube's own do not. So the new connection that ends each proof costs neither
/// side a signature.
pub(crate) fn network() -> Dialer {
    Arc::new(|config| {
        let mut connector = TimeoutConnector::new(config.rustls_https_connector()?);
        connector.set_connect_timeout(config.connect_timeout);
        Ok(Arc::new(move || {
            let http =
                legacy::Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector.clone());
            let service = ServiceBuilder::new()
                .layer(config.base_uri_layer())
                .option_layer(config.auth_layer()?)
                .layer(config.extra_headers_layer()?)
                .map_err(BoxError::from)
                .service(http);
            Ok(kube::Client::new(service, &config.default_namespace))
        }))
    })
}
