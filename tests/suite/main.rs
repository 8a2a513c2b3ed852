//! All the tests, as one program so that they link once. Each uses the public interface only.

mod event_loop;
mod examples;
mod files;
mod http;
mod memory;
mod net;
#[cfg(unix)]
mod process;
mod support;
mod threads;
