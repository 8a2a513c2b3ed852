//! Letting code on the loop find tokio's runtime.
//!
//! tokio's sockets, timers and `spawn` look for their runtime in a thread-local. async-compat keeps
//! one running on a second thread, and sets that thread-local for the length of each poll. So the
//! wrapped code stays on the loop, and only the waiting, and what it spawns, happens over there.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use async_compat::Compat;
use http_body::{Body, Frame, SizeHint};
use http_types::{Request, Response};
use tokio::runtime::Handle;
use tower_service::Service;

use super::upgrade::UpgradeBridge;

/// Wraps a future or a tower service, so that it can use tokio's sockets, timers and `spawn`. It is
/// still polled on the loop, so it need not be `Send`, and may use the loop's own too.
///
/// What it gives to `tokio::spawn` runs on tokio's thread, where there is no loop.
///
/// Some functions need the runtime as soon as they are called, as `tokio::time::sleep` does. So
/// make the call inside: `with_tokio(async { sleep(delay).await })`.
///
/// A service's response bodies are wrapped too, and its requests carry hyper's `OnUpgrade`, which
/// axum's WebSocket needs.
pub fn with_tokio<T>(inner: T) -> WithTokio<T> {
    WithTokio(Compat::new(Box::pin(inner)))
}

/// The runtime that [`with_tokio`] uses: the one that this thread has entered, or else one that is
/// shared by the whole process, and that starts a thread at its first use.
///
/// While the guard from its `enter` lives, all code on this thread finds it, wrapped or not.
pub fn runtime() -> Handle {
    assert!(!crate::extend::is_simulated(), "a simulated host cannot use tokio's runtime");
    let current = pin!(Compat::new(async { Handle::current() }));
    match current.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(handle) => handle,
        Poll::Pending => unreachable!("the future awaits nothing"),
    }
}

/// What [`with_tokio`] returns. Its contents are also dropped with the runtime at hand, since that
/// is when a pool's connection spawns the task that returns it.
#[derive(Clone)]
pub struct WithTokio<T>(Compat<Pin<Box<T>>>);

impl<T> WithTokio<T> {
    fn enter<R>(&mut self, work: impl FnOnce(Pin<&mut T>) -> R) -> R {
        let runtime = runtime();
        let _entered = runtime.enter();
        work(self.0.get_mut().as_mut())
    }
}

impl<F: Future> Future for WithTokio<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<B: Body> Body for WithTokio<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        self.enter(|body| body.poll_frame(context))
    }

    fn is_end_stream(&self) -> bool {
        self.0.get_ref().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.get_ref().size_hint()
    }
}

impl<S, In: 'static, Out> Service<Request<In>> for WithTokio<S>
where
    S: Service<Request<In>, Response = Response<Out>> + Clone + Unpin + 'static,
{
    type Response = Response<WithTokio<Out>>;
    type Error = S::Error;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, S::Error>>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.enter(|service| service.get_mut().poll_ready(context))
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        // It is this service that is ready, and not its clone, so the clone is what stays behind.
        let mut service = self.enter(|service| {
            let service = service.get_mut();
            std::mem::replace(service, service.clone())
        });
        Box::pin(Compat::new(async move {
            let bridge = UpgradeBridge::offer(&mut request).await;
            let response = service.call(request).await?;
            bridge.into_iter().for_each(UpgradeBridge::complete);
            Ok(response.map(with_tokio))
        }))
    }
}

impl<T> std::fmt::Debug for WithTokio<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("WithTokio").finish_non_exhaustive()
    }
}
