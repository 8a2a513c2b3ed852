//! The HTTP client, and how one of tidewheel's promises settles one of JavaScript's.

use std::io;

use rquickjs::convert::List;
use rquickjs::{Array, ArrayBuffer, Ctx, IntoJs, Persistent, Promise, Result, Value};
use tidewheel::http::{Client, ClientOptions, ClientResponse, Proxy, h1::reason_phrase};

use super::Native;
use super::http::{fields_to_js, for_each_field};
use crate::engine::enter;
use crate::values::{Failure, Handle, with_bytes};

pub fn add_to<'js>(native: &Native<'js>) -> Result<()> {
    // Node's `fetch` pays no heed to `http_proxy` and its like.
    let client = Client::new(ClientOptions { proxy: Proxy::none(), ..Default::default() });
    native.add("fetch", move |ctx, method, url, fields, body| {
        fetch(ctx, &client, method, url, fields, body)
    })?;
    native.add("dropBody", |Handle::<ClientResponse>(response)| response.destroy())?;
    native.add("nextChunk", |ctx: Ctx<'js>, Handle::<ClientResponse>(response)| {
        promise(&ctx, response.next_chunk(), |ctx, chunk| {
            chunk.map(|chunk| ArrayBuffer::new_copy(ctx.clone(), chunk)).transpose()?.into_js(ctx)
        })
    })
}

fn fetch<'js>(
    ctx: Ctx<'js>,
    client: &Client,
    method: String,
    url: String,
    fields: Array<'js>,
    body: Value<'js>,
) -> Result<Promise<'js>> {
    let request = client.request(method, url);
    for_each_field(&fields, |name, value| {
        request.header(name, value);
    })?;
    promise(&ctx, with_bytes(body, |body| request.send(body))?, |ctx, response| {
        let (status, url) = (response.status(), response.url().to_owned());
        let fields = fields_to_js(response.fields());
        List((Handle(response), status, reason_phrase(status), url, fields)).into_js(ctx)
    })
}

fn promise<'js, T: 'static>(
    ctx: &Ctx<'js>,
    outcome: tidewheel::Promise<io::Result<T>>,
    convert: impl for<'later> FnOnce(&Ctx<'later>, T) -> Result<Value<'later>> + 'static,
) -> Result<Promise<'js>> {
    let (promise, resolve, reject) = ctx.promise()?;
    let (resolve, reject) = (Persistent::save(ctx, resolve), Persistent::save(ctx, reject));
    outcome.then(move |outcome| {
        enter(|ctx| match outcome {
            Ok(value) => resolve.restore(ctx)?.call::<_, ()>((convert(ctx, value)?,)),
            Err(error) => reject.restore(ctx)?.call((Failure(&error),)),
        });
    });
    Ok(promise)
}
