//! What becomes of a handler's error: the hook that may answer it, and otherwise a logged 500.

use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::ready;

use super::exchange::Exchange;
use super::outgoing::Stage;
use super::service::Service;
use super::{Request, Response};
use crate::error::report;
use crate::extend::has_loop;
use crate::stream::Events;
use crate::stream::endpoint::listen_once;
use crate::{Origin, set_immediate, spawn, spawn_cancellable};

pub(super) type ErrorHook = dyn FnMut(&(dyn Error + 'static), &Request, &Response);

/// Runs an `async` handler's future as a task.
pub(super) fn spawn_handler(
    exchange: Rc<Exchange>,
    origin: Origin,
    work: impl Future<Output = Result<(), Box<dyn Error>>> + 'static,
) {
    let to_watch = exchange.shared.cancels_on_abort.get().then(|| Rc::clone(&exchange));
    let exchange = FailOnPanic(exchange);
    let task = async move {
        let (FailOnPanic(exchange), mut work) = (&exchange, pin!(work));
        poll_fn(|context| {
            // A `?` drops the handler's `Response` before we see the error. This one lasts until we have.
            let response = Response::new(exchange);
            if let Err(error) = ready!(work.as_mut().poll(context)) {
                answer_error(response, &*error, origin);
            }
            ().into()
        })
        .await;
    };
    let Some(exchange) = to_watch else { return drop(spawn(task)) };
    let (_, task) = spawn_cancellable(task);
    listen_once(&Response::new(&exchange), Events::END | Events::CLOSE, move |_| {
        if exchange.outgoing.client_has_left.get() && !exchange.outgoing.was_ended.get() {
            task.cancel();
        }
    });
}

/// A pipe aborts its destination before its handler hears why. So while a hook could still answer, the
/// 500 waits a moment for the handler to pass the error on.
pub(super) fn abort_unless_answered(response: &Response, error: io::Error) {
    let (exchange, outgoing) = (Rc::clone(&response.0), &response.0.outgoing);
    if !outgoing.is_open() {
        return;
    }
    let has_hooks = |service: Rc<Service>| !service.error_hooks.is_empty();
    if outgoing.has_started()
        || !has_loop()
        || !exchange.shared.service.get().is_some_and(has_hooks)
    {
        return exchange.fail(500, error);
    }
    outgoing.stage.set(Stage::Failing);
    set_immediate(move || {
        if exchange.outgoing.reopen() {
            exchange.fail(500, error);
        }
    });
}

/// This runs the hooks, so it must not be called inside a user's call.
pub(super) fn answer_error(response: Response, error: &(dyn Error + 'static), origin: Origin) {
    let (exchange, outgoing) = (&response.0, &response.0.outgoing);
    outgoing.reopen();
    if !ask_the_hooks(&response, error) {
        let (method, path) = (exchange.head.method(), exchange.head.path());
        // The client is not to blame if the program aborted it, as a pipe does when its source breaks.
        let has_left_or_was_refused = outgoing.client_has_left.get()
            || outgoing.was_refused.get()
            || (exchange.incoming.is_cut_off() && !outgoing.aborted.get());
        if has_left_or_was_refused && comes_from_the_client(error) {
            log::debug!("{method} {path}: {error}");
        } else {
            report!("{method} {path}: the handler failed: {error} (registered at {origin})");
        }
        exchange.fail_response(500, io::Error::other(error.to_string()));
    }
}

/// Returns whether one of them has answered, or has kept the response to answer later.
fn ask_the_hooks(response: &Response, error: &(dyn Error + 'static)) -> bool {
    let (exchange, outgoing) = (&response.0, &response.0.outgoing);
    // With the client gone an answer goes nowhere, but it still tells us that the error was expected.
    let was_open = outgoing.is_open();
    let is_in_time = was_open || (outgoing.client_has_left.get() && !comes_from_the_client(error));
    let has_answer = || outgoing.has_started() || (!was_open && outgoing.was_ended.get());
    let may_answer = is_in_time && !has_answer() && !outgoing.hooks_were_asked.replace(true);
    let Some(service) = exchange.shared.service.get::<Service>().filter(|_| may_answer) else {
        return false;
    };
    outgoing.reply.borrow_mut().turn_into_error(500);
    let (request, handles) = (Request(Rc::clone(exchange)), outgoing.handles.get());
    let is_answered =
        || has_answer() || outgoing.is_open() != was_open || outgoing.handles.get() > handles;
    let finished = service.error_hooks.call_each("on_error", |hook| {
        if !is_answered() {
            hook(error, &request, response);
        }
    });
    finished && is_answered()
}

/// Whether `error` is what reading or writing gives once a client has left or has been refused.
/// A library such as multer passes it on as the source of an error of its own.
fn comes_from_the_client(error: &(dyn Error + 'static)) -> bool {
    use io::ErrorKind::*;
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|error| {
        let has_left = matches!(
            error.kind(),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
        );
        has_left || matches!(error.kind(), FileTooLarge | InvalidData | OutOfMemory | TimedOut)
    })
}

/// A panic unwinds the task, and a clone of its `Response` may live on elsewhere.
struct FailOnPanic(Rc<Exchange>);

impl Drop for FailOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail_after_panic();
        }
    }
}
