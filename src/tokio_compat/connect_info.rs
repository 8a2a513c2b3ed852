//! The client's address, in the wrapper in which a framework looks for it.

use std::net::SocketAddr;
use std::task::{Context, Poll};

use http_types::Request;
use tower_service::Service;

/// Adds `wrap(address)` to the extensions of each request that has the client's `SocketAddr` there.
/// For axum that is `with_connect_info(router, ConnectInfo)`.
pub fn with_connect_info<S, T>(service: S, wrap: fn(SocketAddr) -> T) -> WithConnectInfo<S, T> {
    WithConnectInfo { service, wrap }
}

/// What [`with_connect_info`] returns.
#[derive(Clone, Debug)]
pub struct WithConnectInfo<S, T> {
    service: S,
    wrap: fn(SocketAddr) -> T,
}

impl<S: Service<Request<B>>, B, T: Clone + Send + Sync + 'static> Service<Request<B>>
    for WithConnectInfo<S, T>
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<B>) -> S::Future {
        if let Some(&address) = request.extensions().get::<SocketAddr>() {
            request.extensions_mut().insert((self.wrap)(address));
        }
        self.service.call(request)
    }
}
