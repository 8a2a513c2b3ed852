//! The GraphQL schema. Its resolvers run on a worker thread, and wait there for the service.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{OnceLock, mpsc};

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use juniper::{
    DefaultScalarValue, FieldError, GraphQLScalar, IntoFieldError, LocalBoxFuture,
    ParseScalarResult, ParseScalarValue, Scalar, ScalarToken, ScalarValue, graphql_object,
};

use crate::comment::{Comment, parse_id, parse_page_size};
use crate::error::{Error, Result};
use crate::service::Service;

/// Aliases let one request ask many times over, so its work and its reply have bounds of their own.
const MAX_CALLS: usize = 10;
/// Room for the largest page of the longest comments.
const MAX_CONTENT_BYTES: usize = 4 * 1024 * 1024;

pub struct Query;

#[graphql_object(context = Context, scalar = DefaultScalarValue)]
impl Query {
    /// The comments, newest first. With `id`, a list of that one alone, or an empty list.
    fn comment(
        context: &Context,
        id: Option<Id>,
        #[graphql(desc = "How many to list: from 1 to 100, and 20 unless given.")] limit: Option<
            i32,
        >,
        #[graphql(desc = "The last id of the page before.")] cursor: Option<Id>,
    ) -> Result<Vec<Comment>> {
        if let Some(Id(id)) = id {
            if limit.is_some() || cursor.is_some() {
                return Err(Error::bad_request("give either an id, or a limit and a cursor"));
            }
            let id = parse_id("id", &id)?;
            return context.call(async move |service| service.find(id).await).map(Vec::from_iter);
        }
        let size = parse_page_size(limit.map(|limit| limit.to_string()).as_deref())?;
        let cursor = cursor.map(|Id(cursor)| parse_id("cursor", &cursor)).transpose()?;
        Ok(context.call(async move |service| service.list(size, cursor).await)?.comments)
    }
}

pub struct Mutation;

#[graphql_object(context = Context, scalar = DefaultScalarValue)]
impl Mutation {
    /// Stores a comment, and returns it.
    fn add_comment(context: &Context, content: String) -> Result<Option<Comment>> {
        // It may be null, so that one failure does not hide what the request's other fields did.
        context.call(async move |service| service.add(content).await).map(Some)
    }

    /// Deletes a comment, and returns it. Null if there was none.
    fn remove_comment(context: &Context, id: Id) -> Result<Option<Comment>> {
        let id = parse_id("id", &id.0)?;
        context.call(async move |service| service.remove(id).await)
    }
}

/// An anonymous comment.
#[graphql_object(context = Context, scalar = DefaultScalarValue)]
impl Comment {
    fn id(&self) -> Id {
        Id(self.id.to_string())
    }

    fn content(&self, context: &Context) -> Result<&str> {
        spend(&context.content_bytes, self.content.len(), MAX_CONTENT_BYTES, "bytes of content")?;
        Ok(&self.content)
    }

    /// RFC 3339, in UTC.
    fn created_at(&self) -> &str {
        &self.created_at
    }
}

// juniper's own `ID` takes a number only up to 32 bits.
/// A string in replies. In requests, a string or a whole number.
#[derive(GraphQLScalar)]
#[graphql(name = "ID")]
struct Id(String);

impl Id {
    /// From here on a JSON number may have been rounded to its neighbour, which is another comment.
    const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

    fn to_output(&self) -> &str {
        &self.0
    }

    fn from_input<S: ScalarValue>(input: &Scalar<S>) -> std::result::Result<Self, &'static str> {
        let number = input.try_to_float().filter(|number| *number < Self::INEXACT);
        let text = input.try_to_string().or(number.map(|number| number.to_string()));
        text.map(Self).ok_or("an id must be a string, or a whole number below 2^53")
    }

    fn parse_token<S: ScalarValue>(token: ScalarToken<'_>) -> ParseScalarResult<S> {
        match token {
            ScalarToken::Int(digits) | ScalarToken::Float(digits) => Ok(digits.to_owned().into()),
            ScalarToken::String(_) => <String as ParseScalarValue<S>>::from_str(token),
        }
    }
}

impl IntoFieldError for Error {
    fn into_field_error(self) -> FieldError {
        let status = i32::from(self.status);
        FieldError::new(self.message, juniper::graphql_value!({ "status": status }))
    }
}

/// Something for the loop to do with the service.
pub type Call = Box<dyn for<'a> FnOnce(&'a Service) -> LocalBoxFuture<'a, ()> + Send>;

/// One request's way to the service, and what it has used up.
pub struct Context {
    to_loop: UnboundedSender<Call>,
    calls: AtomicUsize,
    content_bytes: AtomicUsize,
    /// After one, the other fields fail at once instead of each waiting in turn.
    outage: OnceLock<Error>,
}

impl juniper::Context for Context {}

impl Context {
    pub fn new() -> (Self, UnboundedReceiver<Call>) {
        let (to_loop, calls) = unbounded();
        let context =
            Self { to_loop, calls: 0.into(), content_bytes: 0.into(), outage: OnceLock::new() };
        (context, calls)
    }

    pub fn met_outage(&self) -> bool {
        self.outage.get().is_some()
    }

    fn call<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&Service) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(outage) = self.outage.get() {
            return Err(outage.clone());
        }
        spend(&self.calls, 1, MAX_CALLS, "reads and writes")?;
        let (to_worker, answer) = mpsc::channel();
        // If the loop has gone, the call is dropped, and `recv` says so.
        let _ = self.to_loop.unbounded_send(Box::new(move |service| {
            Box::pin(async move { _ = to_worker.send(work(service).await) })
        }));
        let outcome = answer.recv().map_err(|_| Error::unavailable("the server is closing"))?;
        outcome.inspect_err(|error| {
            if error.status == 503 {
                self.outage.get_or_init(|| error.clone());
            }
        })
    }
}

fn spend(used: &AtomicUsize, amount: usize, limit: usize, unit: &str) -> Result<()> {
    if used.fetch_add(amount, Ordering::Relaxed) + amount > limit {
        return Err(Error::bad_request(format!("the request is over the limit of {limit} {unit}")));
    }
    Ok(())
}
