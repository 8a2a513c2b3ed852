//! The HTTP server.
//!
//! A plain request crosses twice: once to the handler, and once back with the whole response. The
//! request's headers and body cross only if the script asks for them.

use std::borrow::Cow;
use std::time::Duration;

use rquickjs::convert::List;
use rquickjs::{Array, Function, Object, Persistent, Result, Value};
use tidewheel::http::{self, Fields, Request, Response, Server};
use tidewheel::stream::Events;

use super::Native;
use super::net::{Forward, connection_listener};
use crate::engine::{callback, enter};
use crate::values::{Handle, with_bytes};

type Exchange = Handle<(Request, Response)>;

pub fn add_to<'js>(native: &Native<'js>) -> Result<()> {
    native.add("createHttpServer", create_server)?;
    native.add("closeHttpServer", |Handle::<Server>(server), then| {
        let closed = callback(then);
        server.close_within(Duration::MAX).then(move |_| closed());
    })?;

    native
        .add("requestHeaders", |Handle((request, _)): Exchange| fields_to_js(request.fields()))?;
    native.add("requestVersion", |Handle((request, _)): Exchange| request.version())?;
    native.add("watchRequest", |Handle((request, _)): Exchange, target: Object<'js>| {
        Forward::events(&request, Events::DATA | Events::END | Events::CLOSE, target)
    })?;
    native.add(
        "readRequest",
        |Handle((request, _)): Exchange, wanted: bool| {
            if wanted { request.resume() } else { request.pause() }
        },
    )?;

    native.add("watchResponse", |Handle((_, response)): Exchange, target: Object<'js>| {
        Forward::events(&response, Events::DRAIN | Events::END | Events::CLOSE, target)
    })?;
    native.add("respond", respond)
}

fn create_server<'js>(
    accept: Function<'js>,
    handler: Function<'js>,
) -> List<(Handle<tidewheel::net::Server>, Handle<Server>)> {
    let handler = Persistent::save(accept.ctx(), handler);
    let server = http::create_server(move |request, response| {
        enter(|ctx| {
            let forward = request.socket().listener::<Forward>();
            let socket = forward.map(|forward| forward.0.clone().restore(ctx)).transpose()?;
            let exchange = Handle((request.clone(), response));
            let arguments = (exchange, request.method(), request.target(), socket);
            handler.clone().restore(ctx)?.call::<_, ()>(arguments)
        });
    });
    server.on_connection(connection_listener(accept));
    List((Handle(server.net()), Handle(server)))
}

/// Sends a piece of the body. The head comes along with the first.
fn respond<'js>(
    Handle((_, response)): Exchange,
    status: u16,
    fields: Option<Array<'js>>,
    data: Value<'js>,
    last: bool,
) -> Result<bool> {
    if let Some(fields) = fields {
        response.status(status);
        for_each_field(&fields, |name, value| {
            response.header(name, value);
        })?;
    }
    with_bytes(data, |data| {
        if last {
            response.end(data);
        }
        last || response.write(data)
    })
}

/// Names and values in turn. In Node, each byte of a value is one character.
pub fn fields_to_js(fields: &Fields) -> Vec<String> {
    let text = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect();
    fields.iter_raw().flat_map(|(name, value)| [name.to_owned(), text(value)]).collect()
}

/// The reverse of [`fields_to_js`].
pub fn for_each_field(fields: &Array<'_>, mut add: impl FnMut(&str, &[u8])) -> Result<()> {
    let text = |index| fields.get::<rquickjs::String>(index)?.to_cstring()?.validate();
    for index in (0..fields.len()).step_by(2) {
        let (name, value) = (text(index)?, text(index + 1)?);
        let bytes = match value.as_str() {
            value if value.is_ascii() => Cow::Borrowed(value.as_bytes()),
            value => value.chars().map(|character| character as u8).collect(),
        };
        add(name.as_str(), &bytes);
    }
    Ok(())
}
