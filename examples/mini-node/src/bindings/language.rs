//! What the runtime needs and JavaScript cannot do for itself: read and compile source files,
//! convert UTF-8, and look inside a promise.

use std::io;

use rquickjs::context::EvalOptions;
use rquickjs::convert::List;
use rquickjs::promise::PromiseState;
use rquickjs::{ArrayBuffer, Ctx, Promise, Result, Value};

use super::Native;
use crate::values::{Failure, with_bytes};

pub fn add_to<'js>(native: &Native<'js>) -> Result<()> {
    native.add("findFile", |path: String| {
        let path = std::fs::canonicalize(path).ok().filter(|path| path.is_file())?;
        Some(path.to_string_lossy().into_owned())
    })?;
    native.add("readFile", |ctx: Ctx<'js>, path: String| match std::fs::read(&path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) => {
            let error = io::Error::new(error.kind(), format!("cannot read {path}: {error}"));
            Err(Failure(&error).throw(&ctx))
        }
    })?;
    native.add("evaluate", |ctx: Ctx<'js>, source: String, name: String, may_await: bool| {
        let mut options = EvalOptions::default();
        (options.strict, options.promise, options.filename) = (false, may_await, Some(name));
        ctx.eval_with_options::<Value, _>(source, options)
    })?;

    native.add("encode", |ctx: Ctx<'js>, text| {
        with_bytes(text, |bytes| ArrayBuffer::new_copy(ctx, bytes))?
    })?;
    native.add("decode", |ctx: Ctx<'js>, bytes| {
        with_bytes(bytes, |bytes| rquickjs::String::from_str(ctx, &String::from_utf8_lossy(bytes)))?
    })?;

    native.add("settledAs", |ctx: Ctx<'js>, promise: Promise<'js>| {
        let rejected = promise.state() == PromiseState::Rejected;
        promise.result().map(|result| List((rejected, result.unwrap_or_else(|_| ctx.catch()))))
    })
}
