//! The functions that JavaScript can call, gathered in one object, `native`.
//!
//! Each is a thin wrapper: it converts its arguments and calls tidewheel. What makes them look like
//! Node is written in JavaScript.

mod fetch;
mod http;
mod language;
mod net;
pub mod process;
mod timers;

use rquickjs::function::IntoJsFunc;
use rquickjs::{Ctx, Function, Object, Result};

/// The object that `js/native.d.ts` describes.
pub struct Native<'js>(Object<'js>);

impl<'js> Native<'js> {
    /// Adds a function. Its arguments and its result are converted according to their types.
    pub fn add<P>(&self, name: &str, function: impl IntoJsFunc<'js, P> + 'js) -> Result<()> {
        self.0.set(name, Function::new(self.0.ctx().clone(), function)?)
    }
}

/// Builds `native`.
pub fn all<'js>(ctx: &Ctx<'js>) -> Result<Object<'js>> {
    let native = Native(Object::new(ctx.clone())?);
    timers::add_to(&native)?;
    net::add_to(&native)?;
    http::add_to(&native)?;
    fetch::add_to(&native)?;
    process::add_to(&native)?;
    language::add_to(&native)?;
    crate::repl::add_to(&native)?;
    Ok(native.0)
}
