//! Giving a tower service the connection, after it has answered 101 or has accepted a `CONNECT`.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use send_wrapper::SendWrapper;

use crate::extend::unreferenced_promise;
use crate::http::{Request, Response};
use crate::lock::lock;
use crate::net::Socket;
use crate::stream::Source;
use crate::{Promise, Resolver};

type Outcome = io::Result<Socket>;

/// In the extensions of a request that asks to upgrade, or is a `CONNECT`.
/// *(feature `tower`)*
///
/// Call [`socket`](Self::socket) and return a 101 with an `Upgrade` field, or for `CONNECT` a 200.
#[derive(Clone, Debug)]
pub struct OnUpgrade(Arc<Mutex<Option<SendWrapper<Promise<Outcome>>>>>);

/// The server's end of an [`OnUpgrade`]. Dropping it tells the service that there is no upgrade.
pub(super) struct Handover {
    resolver: Option<Resolver<Outcome>>,
    /// The socket, in case the service never takes it.
    given: Rc<Cell<Option<Socket>>>,
}

impl OnUpgrade {
    pub(super) fn new() -> (Self, Handover) {
        let ((promise, resolver), given) =
            (unreferenced_promise(), Rc::<Cell<Option<Socket>>>::default());
        let handover = Handover { resolver: Some(resolver), given: Rc::clone(&given) };
        let promise = promise
            .describe_errors_with(|_| None)
            .cancel_on_drop(move || _ = given.take().inspect(Socket::end));
        (Self(Arc::new(Mutex::new(Some(SendWrapper::new(promise))))), handover)
    }

    /// Resolves to the connection once the response has been sent, or to an error if that was an
    /// ordinary one. It can be asked for once.
    ///
    /// # Panics
    ///
    /// On another thread than the loop's.
    #[must_use = "await it, or call `then`"]
    pub fn socket(&self) -> Promise<Outcome> {
        let taken =
            || Promise::resolved(Err(io::Error::other("the socket has been asked for already")));
        lock(&self.0).take().map_or_else(taken, SendWrapper::take)
    }
}

impl Handover {
    pub fn accept(mut self, req: &Request, res: &Response, status: u16) -> io::Result<()> {
        if res.is_finished() || req.socket().has_ended() {
            // The client has left, which is no fault of the service's.
            res.destroy();
            return Ok(());
        }
        let socket = match res.get_header("Upgrade") {
            _ if status != 101 => res.tunnel()?,
            Some(protocol) => res.upgrade(&protocol)?,
            None => return Err(io::Error::other("a 101 response needs an Upgrade field")),
        };
        self.given.set(Some(socket));
        match self.resolver.take().filter(Resolver::is_wanted) {
            Some(resolver) => resolver.resolve(Ok(socket)),
            None => socket.end(),
        }
        Ok(())
    }
}

impl Drop for Handover {
    fn drop(&mut self) {
        if let Some(resolver) = self.resolver.take() {
            let why = "there was no upgrade: the service did not agree to it, or the client left";
            resolver.resolve(Err(io::Error::other(why)));
        }
    }
}
