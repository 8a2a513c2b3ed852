//! Sockets and listening servers, and how a stream's events reach its JavaScript object.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use rquickjs::convert::List;
use rquickjs::function::This;
use rquickjs::{ArrayBuffer, Ctx, Function, IntoJs, Object, Persistent, Result, Value};
use tidewheel::net::{self, Server, Socket};
use tidewheel::stream::{Endpoint, Event, Events, Listener};

use super::Native;
use crate::engine::{callback, enter};
use crate::values::{Failure, Handle, with_bytes};

thread_local! {
    static OPEN_SOCKETS: RefCell<BTreeSet<Socket>> = const { RefCell::new(BTreeSet::new()) };
}

/// Turns events into calls of an object's methods. It keeps the object alive until the loop drops
/// it, which is when the stream closes.
pub struct Forward(pub Persistent<Object<'static>>);

impl Forward {
    /// Returns false if `stream` is over already.
    pub fn events(stream: &impl Endpoint, events: Events, target: Object<'_>) -> bool {
        stream.add_listener(events, Rc::new(Self(Persistent::save(&target.ctx().clone(), target))))
    }
}

impl Listener for Forward {
    fn on_event(self: Rc<Self>, event: Event<'_>) {
        enter(|ctx| {
            let nothing = Value::new_undefined(ctx.clone());
            let (method, argument) = match event {
                Event::Connect => ("_onConnect", nothing),
                Event::Data(bytes) => {
                    ("_onData", ArrayBuffer::new_copy(ctx.clone(), bytes)?.into_value())
                }
                Event::End => ("_onEnd", nothing),
                Event::Drain => ("_onDrain", nothing),
                Event::Timeout => ("_onTimeout", nothing),
                Event::Close(error) => ("_onClose", error.map(Failure).into_js(ctx)?),
                _ => return Ok(()),
            };
            let target = self.0.clone().restore(ctx)?;
            target.get::<_, Function>(method)?.call((This(target), argument))
        });
    }
}

/// Makes `function` a listener for a server's new connections.
pub fn connection_listener(function: Function<'_>) -> impl Fn(Socket) + use<> {
    let function = Persistent::save(&function.ctx().clone(), function);
    move |socket| {
        enter(|ctx| function.clone().restore(ctx)?.call::<_, ()>((track(socket),)));
    }
}

/// Sends what is queued, as far as the system takes it at once. Node writes without a queue, so
/// scripts count on this when they call `process.exit`.
pub fn flush_and_close_sockets() {
    OPEN_SOCKETS.take().iter().for_each(Socket::destroy);
}

fn track(socket: Socket) -> Handle<Socket> {
    OPEN_SOCKETS.with_borrow_mut(|open| open.insert(socket));
    socket.on_close(move |_| {
        OPEN_SOCKETS.with_borrow_mut(|open| open.remove(&socket));
    });
    Handle(socket)
}

fn host_and_port(address: Option<SocketAddr>) -> Option<List<(String, u16)>> {
    address.map(|address| List((address.ip().to_string(), address.port())))
}

pub fn add_to(native: &Native<'_>) -> Result<()> {
    add_sockets(native)?;
    add_servers(native)
}

fn add_sockets<'js>(native: &Native<'js>) -> Result<()> {
    type This = Handle<Socket>;
    native.add("connect", |host: String, port: u16| track(net::connect((&*host, port))))?;
    native.add("watchSocket", |Handle(socket): This, target: Object<'js>, reads: bool| {
        let mut events = Events::CLOSE;
        if reads {
            // The script may be behind with its reading, so it says when this side ends.
            socket.set_allow_half_open(true);
            events = events | Events::CONNECT | Events::DATA | Events::END;
            events = events | Events::DRAIN | Events::TIMEOUT;
        }
        Forward::events(&socket, events, target);
    })?;
    native
        .add("write", |Handle(socket): This, data| with_bytes(data, |data| socket.write(data)))?;
    native.add("onFlushed", |Handle(socket): This, then| socket.on_flushed(callback(then)))?;
    native.add("end", |Handle(socket): This| socket.end())?;
    native.add("destroy", |Handle(socket): This| socket.destroy())?;
    native.add(
        "readSocket",
        |Handle(socket): This, wanted: bool| {
            if wanted { socket.resume() } else { socket.pause() }
        },
    )?;
    native.add("refSocket", |Handle(socket): This, referenced: bool| {
        let _ = if referenced { socket.reref() } else { socket.unref() };
    })?;
    native.add("setIdleTimeout", |Handle(socket): This, millis: u64| {
        socket.set_timeout(Duration::from_millis(millis));
    })?;
    native.add("peerAddress", |Handle(socket): This| host_and_port(socket.peer_addr()))?;
    native.add("localAddress", |Handle(socket): This| host_and_port(socket.local_addr()))
}

fn add_servers<'js>(native: &Native<'js>) -> Result<()> {
    type This = Handle<Server>;
    native.add("createServer", |accept| Handle(net::create_server(connection_listener(accept))))?;
    native.add("listen", |ctx: Ctx<'js>, Handle(server): This, host: String, port: u16| {
        server.listen((&*host, port)).map_err(|error| Failure(&error).throw(&ctx))?;
        Result::Ok(host_and_port(server.local_addr()))
    })?;
    native.add("refServer", |Handle(server): This, referenced: bool| {
        let _ = if referenced { server.reref() } else { server.unref() };
    })?;
    native.add("closeServer", |Handle(server): This, then| {
        let closed = callback(then);
        // Node waits for the last connection, however long it stays.
        server.close_within(Duration::MAX).then(move |_| closed());
    })
}
