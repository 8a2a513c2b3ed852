//! The parts of an event loop, one for each exercise. `README.md` says how to work on them.
//!
//! No part uses another, so you can do them in any order. `main.rs` builds a server out of them all.

#[cfg_attr(feature = "solutions", path = "../solutions/back_pressure.rs")]
pub mod back_pressure;
#[cfg_attr(feature = "solutions", path = "../solutions/closing.rs")]
pub mod closing;
#[cfg_attr(feature = "solutions", path = "../solutions/executor.rs")]
pub mod executor;
#[cfg_attr(feature = "solutions", path = "../solutions/fairness.rs")]
pub mod fairness;
#[cfg_attr(feature = "solutions", path = "../solutions/handles.rs")]
pub mod handles;
#[cfg_attr(feature = "solutions", path = "../solutions/head.rs")]
pub mod head;
#[cfg_attr(feature = "solutions", path = "../solutions/inbox.rs")]
pub mod inbox;
#[cfg_attr(feature = "solutions", path = "../solutions/scope.rs")]
pub mod scope;
#[cfg_attr(feature = "solutions", path = "../solutions/timers.rs")]
pub mod timers;
#[cfg_attr(feature = "solutions", path = "../solutions/wheel.rs")]
pub mod wheel;
