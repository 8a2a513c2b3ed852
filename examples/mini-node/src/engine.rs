//! The JavaScript engine, and the one door through which the loop calls into it.
//!
//! Node's order needs no scheduler here. After every callback tidewheel runs its ticks, then its
//! microtasks, until both queues are empty. So `process.nextTick` is [`tidewheel::next_tick`], and
//! the engine's queue of promise jobs is emptied by one microtask.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicBool, Ordering};

use rquickjs::{CatchResultExt, Context, Ctx, Function, Module, Object, Persistent, Result};
use rquickjs::{Runtime, Value};

use crate::{bindings, loader};

/// Half of the main thread's usual stack. Past it, recursion is a `RangeError` and not a crash.
const MAX_STACK_BYTES: usize = 4 * 1024 * 1024;

/// While this is set, running JavaScript is stopped by an error that it cannot catch.
pub static INTERRUPT: AtomicBool = AtomicBool::new(false);

struct Engine {
    context: Context,
    /// What `js/main.js` exports: the functions that Rust calls by name.
    hooks: OnceCell<Persistent<Object<'static>>>,
    jobs_booked: Cell<bool>,
    waiting_ticks: Cell<usize>,
    has_rejections: Cell<bool>,
}

thread_local! {
    /// Never freed: QuickJS aborts if it is freed before its values, and the loop holds some.
    static ENGINE: Cell<Option<&'static Engine>> = const { Cell::new(None) };
}

fn engine() -> &'static Engine {
    ENGINE.get().expect("the engine is started first")
}

/// Creates the engine, and runs the JavaScript half of the runtime in it.
pub fn start() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let runtime = Runtime::new()?;
    runtime.set_max_stack_size(MAX_STACK_BYTES);
    runtime.set_loader(loader::Modules, loader::Modules);
    runtime.set_interrupt_handler(Some(Box::new(|| INTERRUPT.load(Ordering::Relaxed))));
    let engine = Box::leak(Box::new(Engine {
        context: Context::full(&runtime)?,
        hooks: OnceCell::new(),
        jobs_booked: Cell::new(false),
        waiting_ticks: Cell::new(0),
        has_rejections: Cell::new(false),
    }));
    ENGINE.set(Some(engine));
    let hooks =
        engine.context.with(|ctx| boot(&ctx).catch(&ctx).map_err(|error| error.to_string()))?;
    engine.hooks.get_or_init(|| hooks);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(track_rejection)));
    Ok(())
}

fn boot(ctx: &Ctx<'_>) -> Result<Persistent<Object<'static>>> {
    let native =
        Module::declare(ctx.clone(), "mini-node:native.js", "export default import.meta.native")?;
    native.meta()?.set("native", bindings::all(ctx)?)?;
    let hooks: Object = Module::import(ctx, "mini-node:main.js")?.finish()?;
    Ok(Persistent::save(ctx, hooks))
}

/// Runs JavaScript as a callback of the loop. `None` means that it threw, which has been reported.
///
/// This is never called from inside itself, because no listener runs inside a call to tidewheel.
pub fn enter<R>(script: impl for<'js> FnOnce(&Ctx<'js>) -> Result<R>) -> Option<R> {
    let engine = engine();
    let result = engine.context.with(|ctx| script(&ctx).map_err(|error| report(&ctx, error)).ok());
    if (engine.has_rejections.get() || engine.context.runtime().is_job_pending())
        && !engine.jobs_booked.replace(true)
    {
        tidewheel::queue_microtask(run_jobs);
    }
    result
}

/// The function that `js/main.js` exports as `name`.
pub fn hook<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Function<'js>> {
    engine().hooks.get().expect("the engine has booted").clone().restore(ctx)?.get(name)
}

/// Calls a [`hook`] that takes nothing, as a callback of the loop.
pub fn call_hook(name: &str) {
    enter(|ctx| hook(ctx, name)?.call::<_, ()>(()));
}

/// Turns a JavaScript function into a callback that the loop can keep.
pub fn callback(function: Function<'_>) -> impl Fn() + use<> {
    let function = Persistent::save(&function.ctx().clone(), function);
    move || {
        enter(|ctx| function.clone().restore(ctx)?.call::<_, ()>(()));
    }
}

/// `process.nextTick`.
pub fn next_tick(function: Function<'_>) {
    let tick = callback(function);
    engine().waiting_ticks.update(|count| count + 1);
    tidewheel::next_tick(move || {
        engine().waiting_ticks.update(|count| count - 1);
        tick();
    });
}

fn run_jobs() {
    let engine = engine();
    engine.context.with(|ctx| {
        while let Err(failure) = ctx.drain_jobs() {
            let error = failure.into_value(&ctx).map(|thrown| ctx.throw(thrown));
            report(&ctx, error.unwrap_or_else(|error| error));
        }
    });
    engine.jobs_booked.set(false);
    // A tick may yet handle a rejection. If one is waiting, it will bring us here again.
    if engine.waiting_ticks.get() == 0 && engine.has_rejections.take() {
        call_hook("reportRejections");
    }
}

fn track_rejection<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, handled: bool) {
    engine().has_rejections.set(true);
    let tracked = hook(&ctx, "trackRejection")
        .and_then(|track| track.call::<_, ()>((promise, reason, handled)));
    // It fails only if the stack is full or the script is being interrupted.
    drop(tracked.catch(&ctx));
}

fn report(ctx: &Ctx<'_>, error: rquickjs::Error) {
    let thrown = ctx.catch();
    INTERRUPT.store(false, Ordering::Relaxed);
    let reported = hook(ctx, "uncaught").and_then(|uncaught| match error {
        rquickjs::Error::Exception => uncaught.call::<_, ()>((thrown,)),
        other => uncaught.call((other.to_string(),)),
    });
    if let Err(error) = reported.catch(ctx) {
        bindings::process::print(true, format!("{error}\n").as_bytes());
        bindings::process::exit(7); // Node's status for a failure while handling a failure.
    }
}
