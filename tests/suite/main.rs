//! All the tests, as one program so that they link once. Each uses the public interface only.

#[cfg(feature = "fetch")]
mod client;
#[cfg(feature = "tower")]
mod ecosystem;
mod event_loop;
mod examples;
mod files;
mod groups;
#[cfg(unix)]
mod guide;
mod http;
#[cfg(feature = "http2")]
mod http2;
mod inspect;
mod layers;
mod memory;
mod net;
mod pipelines;
#[cfg(unix)]
mod process;
#[cfg(feature = "sim")]
mod sim;
mod support;
mod threads;
#[cfg(all(feature = "self-signed", feature = "websocket"))]
mod tls;
#[cfg(all(unix, feature = "compression", feature = "futures-io", feature = "json"))]
mod web_service;
#[cfg(feature = "websocket")]
mod websocket;
