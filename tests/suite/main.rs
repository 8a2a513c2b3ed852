//! All the tests, as one program so that they link once. Each uses the public interface only.

mod event_loop;
mod examples;
mod http;
mod memory;
mod net;
mod support;
