//! hyper's `OnUpgrade`, for a connection that is not hyper's.
//!
//! Only a hyper connection can make one. So one is started on a [`SendSocket`] that leads nowhere
//! yet, and is fed a made-up request to upgrade. The `OnUpgrade` of that request goes to the service.
//! If our server then does upgrade, hyper is told to as well, its own 101 is thrown away, and the
//! `SendSocket` is connected to the real socket. Otherwise hyper's connection is dropped, which
//! makes its `OnUpgrade` fail.

use std::cell::Cell;
use std::io;

use http_types::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::oneshot;

use super::send_socket::{LoopEnd, SendSocket};
use crate::http::OnUpgrade;
use crate::net::Socket;
use crate::spawn_cancellable;
use crate::stream::Endpoint;

const MADE_UP_REQUEST: &[u8] = b"GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: any\r\n\r\n";

pub(super) struct UpgradeBridge {
    ours: OnUpgrade,
    loop_end: LoopEnd,
    /// Has hyper answer with a 101.
    accept: oneshot::Sender<()>,
}

impl UpgradeBridge {
    /// Adds hyper's `OnUpgrade` to a request that has ours.
    pub async fn offer<B>(request: &mut Request<B>) -> Option<Self> {
        let ours = request.extensions().get::<OnUpgrade>()?.clone();
        let (send_socket, mut loop_end) = SendSocket::unconnected();
        let ((give, given), (accept, accepted)) = (oneshot::channel(), oneshot::channel());
        let channels = Cell::new(Some((give, accepted)));
        let service = service_fn(move |made_up| {
            let (give, accepted) = channels.take().expect("there is only one request");
            _ = give.send(hyper::upgrade::on(made_up));
            async {
                let mut response = Response::new(String::new());
                *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
                accepted.await.map(|()| response)
            }
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(send_socket), service);
        spawn_cancellable(async { _ = connection.with_upgrades().await }).1.unref();

        loop_end.incoming.write_all(MADE_UP_REQUEST).await.ok()?;
        request.extensions_mut().insert(given.await.ok()?);
        Some(Self { ours, loop_end, accept })
    }

    /// To be called when the service has answered, so that it has had the chance to use our
    /// `OnUpgrade` in place of hyper's.
    pub fn complete(self) {
        let socket = self.ours.socket();
        crate::spawn(async move {
            let Ok(socket) = socket.await else { return };
            if let Err(error) = self.hand_over(socket).await {
                socket.abort(error);
            }
        });
    }

    async fn hand_over(mut self, socket: Socket) -> io::Result<()> {
        _ = self.accept.send(());
        // The service may be writing already, so nothing past the head may be taken.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(self.loop_end.outgoing.read_u8().await?);
        }
        self.loop_end.connect(socket);
        Ok(())
    }
}
