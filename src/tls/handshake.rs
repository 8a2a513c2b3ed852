//! The handshake: a watcher that owns the connection until it is fit to be a socket's transport.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::transport::Tls;
use crate::extend::unreferenced_promise;
use crate::net::connect::Dialling;
use crate::stream::Transport;
use crate::{Promise, Readiness, Resolver, Watch, Watcher};

type Waiting = (Tls, Resolver<io::Result<Box<dyn Transport>>>);

struct Handshake(RefCell<Option<Waiting>>);

pub(super) fn start(
    inner: Box<dyn Transport>,
    session: io::Result<rustls::Connection>,
    timeout: Duration,
) -> Dialling {
    let handshake = Rc::new(Handshake(RefCell::new(None)));
    let watcher = Watcher::new(Rc::clone(&handshake)).unlist();
    let opened = session
        .map(|session| Tls::new(inner, session))
        .and_then(|mut tls| tls.open(watcher).map(|()| tls));
    match opened {
        Ok(tls) => {
            let (promise, resolver) = unreferenced_promise();
            handshake.0.replace(Some((tls, resolver)));
            promise.cancel_on_drop(move || watcher.close()).timeout(timeout).map(Result::flatten)
        }
        Err(error) => {
            watcher.close();
            Promise::resolved(Err(error))
        }
    }
}

impl Watch for Handshake {
    fn kind(&self) -> &'static str {
        "TLS handshake"
    }

    fn on_ready(&self, watcher: Watcher, _: Readiness) {
        self.on_run_again(watcher);
    }

    fn on_run_again(&self, watcher: Watcher) {
        let Some((mut tls, resolver)) = self.0.take() else { return };
        match tls.continue_handshake() {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                ) =>
            {
                if error.kind() == io::ErrorKind::Interrupted {
                    watcher.run_again();
                }
                self.0.replace(Some((tls, resolver)));
            }
            outcome => {
                tls.close(watcher);
                watcher.close();
                resolver.resolve(outcome.map(|()| Box::new(tls) as _));
            }
        }
    }

    fn on_close(&self, watcher: Watcher) {
        if let Some((mut tls, _)) = self.0.take() {
            tls.close(watcher);
        }
    }
}
