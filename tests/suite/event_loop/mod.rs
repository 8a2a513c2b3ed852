mod abandonment;
mod channels;
mod combinators;
mod context;
#[cfg(unix)]
mod embedding;
mod emitter;
mod lifetime;
mod model;
mod order;
mod panics;
mod reports;
mod tasks;
mod timeouts;
mod timers;
mod watchers;
