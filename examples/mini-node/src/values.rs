//! How handles, bytes and errors cross between Rust and JavaScript. Both uses of `unsafe` are here.

use std::io::{self, ErrorKind};

use rquickjs::class::{JsClass, Readable, Trace, Tracer};
use rquickjs::function::Constructor;
use rquickjs::{Class, Ctx, Exception, FromJs, IntoJs, JsLifetime, Result, TypedArray, Value};

/// One of tidewheel's handles, as an opaque JavaScript object. Its last reference drops it.
pub struct Handle<T>(pub T);

// SAFETY: `T` is `'static`, so there is no lifetime of the engine's in it to change.
unsafe impl<T: 'static> JsLifetime<'_> for Handle<T> {
    type Changed<'to> = Self;
}

impl<'js, T> Trace<'js> for Handle<T> {
    fn trace<'a>(&self, _: Tracer<'a, 'js>) {}
}

impl<'js, T: 'static> JsClass<'js> for Handle<T> {
    const NAME: &'static str = "Handle";
    type Mutable = Readable;

    fn constructor(_: &Ctx<'js>) -> Result<Option<Constructor<'js>>> {
        Ok(None)
    }
}

impl<'js, T: 'static> IntoJs<'js> for Handle<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Class::instance(ctx.clone(), self).map(Class::into_value)
    }
}

impl<'js, T: Clone + 'static> FromJs<'js> for Handle<T> {
    fn from_js(_: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        Ok(Self(Class::<Self>::from_value(&value)?.borrow().0.clone()))
    }
}

/// Lends the bytes of a `Uint8Array`, or those of a string as UTF-8. `read` must run no JavaScript.
pub fn with_bytes<R>(data: Value<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
    if !data.is_string() {
        let array = TypedArray::<u8>::from_value(data)?;
        // SAFETY: only JavaScript could change or free the bytes, and none runs while they are lent.
        return Ok(read(unsafe { array.as_bytes() }.unwrap_or_default()));
    }
    let text = rquickjs::String::from_value(data)?.to_cstring()?;
    if str::from_utf8(text.as_bytes()).is_ok() {
        return Ok(read(text.as_bytes()));
    }
    // Half of a surrogate pair has come out as three invalid bytes. Node sends U+FFFD for it.
    let mut mended = Vec::with_capacity(text.len());
    for chunk in text.as_bytes().utf8_chunks() {
        mended.extend(chunk.valid().bytes());
        if chunk.invalid() == [0xED] {
            mended.extend("\u{FFFD}".bytes());
        }
    }
    Ok(read(&mended))
}

/// An I/O error as a JavaScript `Error`, with Node's `code`.
pub struct Failure<'a>(pub &'a io::Error);

impl Failure<'_> {
    /// Throws it.
    pub fn throw(self, ctx: &Ctx<'_>) -> rquickjs::Error {
        self.into_js(ctx).map_or_else(|error| error, |error| ctx.throw(error))
    }

    fn code(&self) -> &'static str {
        match self.0.kind() {
            ErrorKind::AddrInUse => "EADDRINUSE",
            ErrorKind::AddrNotAvailable => "EADDRNOTAVAIL",
            ErrorKind::BrokenPipe => "EPIPE",
            ErrorKind::ConnectionAborted => "ECONNABORTED",
            ErrorKind::ConnectionRefused => "ECONNREFUSED",
            ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof => "ECONNRESET",
            ErrorKind::HostUnreachable => "EHOSTUNREACH",
            ErrorKind::InvalidInput => "EINVAL",
            ErrorKind::NetworkUnreachable => "ENETUNREACH",
            ErrorKind::NotFound => "ENOTFOUND", // Only a look-up fails so: no binding takes a path.
            ErrorKind::OutOfMemory => "ENOMEM",
            ErrorKind::PermissionDenied => "EACCES",
            ErrorKind::ResourceBusy => "EAI_AGAIN", // A look-up that failed for the moment.
            ErrorKind::TimedOut => "ETIMEDOUT",
            _ => "UNKNOWN",
        }
    }
}

impl<'js> IntoJs<'js> for Failure<'_> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        let code = self.code();
        let error = Exception::from_message(ctx.clone(), &format!("{code}: {}", self.0))?;
        error.set("code", code)?;
        Ok(error.into_value())
    }
}
