//! A handshake: a watcher that owns a connection until it is fit to be a socket's transport.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use crate::extend::unreferenced_promise;
use crate::net::connect::Dialling;
use crate::stream::Transport;
use crate::{Promise, Readiness, Resolver, Watch, Watcher};

/// An exchange that comes before a connection's own bytes, as TLS's does, or a proxy's `CONNECT`.
pub(crate) trait Handshake: 'static {
    /// What a trace calls it.
    const KIND: &'static str;

    fn transport(&mut self) -> &mut dyn Transport;

    /// `Ok` when it is done. `WouldBlock` waits for an event, and `Interrupted` asks for another
    /// call without one.
    fn advance(&mut self) -> io::Result<()>;

    fn into_transport(self) -> Box<dyn Transport>;
}

type Waiting<H> = (H, Resolver<io::Result<Box<dyn Transport>>>);

struct Driver<H>(RefCell<Option<Waiting<H>>>);

pub(crate) fn start(mut handshake: impl Handshake) -> Dialling {
    let driver = Rc::new(Driver(RefCell::new(None)));
    let watcher = Watcher::new(Rc::clone(&driver)).unlist();
    if let Err(error) = handshake.transport().open(watcher) {
        watcher.close();
        return Promise::resolved(Err(error));
    }
    let (promise, resolver) = unreferenced_promise();
    driver.0.replace(Some((handshake, resolver)));
    promise.cancel_on_drop(move || watcher.close())
}

impl<H: Handshake> Watch for Driver<H> {
    fn kind(&self) -> &'static str {
        H::KIND
    }

    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        self.on_run_again(watcher);
    }

    fn on_run_again(&self, watcher: Watcher) {
        let Some((mut handshake, resolver)) = self.0.take() else { return };
        match handshake.advance() {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                if error.kind() == ErrorKind::Interrupted {
                    watcher.run_again();
                }
                self.0.replace(Some((handshake, resolver)));
            }
            outcome => {
                handshake.transport().close(watcher);
                watcher.close();
                resolver.resolve(outcome.map(|()| handshake.into_transport()));
            }
        }
    }

    fn on_close(&self, watcher: Watcher) {
        if let Some((mut handshake, _)) = self.0.take() {
            handshake.transport().close(watcher);
        }
    }
}
