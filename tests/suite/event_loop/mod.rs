mod combinators;
#[cfg(unix)]
mod embedding;
mod emitter;
mod lifetime;
mod model;
mod order;
mod panics;
mod tasks;
mod timers;
mod watchers;
