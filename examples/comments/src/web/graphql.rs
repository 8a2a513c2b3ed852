//! GraphQL over HTTP, and the bounds on a query.
//!
//! Parsing, checking and answering a query can take milliseconds, so juniper runs on a worker
//! thread. The service lives on the loop: the resolvers send their calls back through a channel,
//! and the request's task makes them.

use std::io;
use std::sync::Arc;

use juniper::futures::StreamExt;
use juniper::http::GraphQLRequest;
use juniper::parser::{Lexer, Token};
use juniper::{EmptySubscription, RootNode};
use serde_json::Value;
use tidewheel::http::{Request, Response};

use super::schema::{Context, Mutation, Query};
use super::{read_object, send_json};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::workers::Workers;

// Each is a little above what GraphiQL's introspection query needs. juniper checks the first three
// as it parses, before it recurses, and counts a fragment wherever it is spread.
const MAX_DEPTH: usize = 20;
const MAX_FIELDS: usize = 300;
const MAX_TOKENS: usize = 2000;
/// An alias is repeated in the reply for each item of a list.
const MAX_NAME_BYTES: usize = 64;
/// They mostly wait for the service.
const THREADS: usize = 16;

type Schema = RootNode<Query, Mutation, EmptySubscription<Context>>;

pub struct GraphQl {
    schema: Arc<Schema>,
    workers: Workers,
}

impl GraphQl {
    pub fn new() -> Self {
        let schema = Schema::new(Query, Mutation, EmptySubscription::new())
            .limit_depth(MAX_DEPTH)
            .limit_fields(MAX_FIELDS)
            .limit_tokens(MAX_TOKENS);
        Self { schema: Arc::new(schema), workers: Workers::new("graphql", THREADS) }
    }

    pub async fn answer(&self, service: &Service, req: &Request, res: &Response) -> Result<()> {
        let body = read_object(req).await?;
        if body.get("variables").is_some_and(|given| !given.is_object() && !given.is_null()) {
            return Err(Error::bad_request("the variables must be a JSON object"));
        }
        let request = serde_json::from_value(Value::Object(body)).map_err(|error| {
            Error::bad_request(format!("the body is not a GraphQL request: {error}"))
        })?;

        let (schema, (context, mut calls)) = (Arc::clone(&self.schema), Context::new());
        let reply = self.workers.run(move || Ok(execute(&schema, &request, &context)));
        // The channel closes when the job is dropped, whether it has run or not.
        while let Some(call) = calls.next().await {
            call(service).await;
        }
        let (status, json) = reply.await.map_err(|error| match error.kind() {
            io::ErrorKind::ResourceBusy => Error::unavailable(error),
            _ => Error::new(500, "the query could not be run"),
        })??;
        send_json(res, status, json);
        Ok(())
    }
}

fn execute(schema: &Schema, request: &GraphQLRequest, context: &Context) -> Result<(u16, String)> {
    let mut tokens = Lexer::new(&request.query).map_while(|token| token.ok());
    if tokens.any(|token| matches!(token.item, Token::Name(name) if name.len() > MAX_NAME_BYTES)) {
        return Err(Error::bad_request(format!(
            "a name is over the limit of {MAX_NAME_BYTES} bytes"
        )));
    }
    let reply = request.execute_sync(schema, context);
    let status = match (reply.is_ok(), context.met_outage()) {
        (false, _) => 400,
        (true, true) => 503,
        (true, false) => 200,
    };
    Ok((status, serde_json::to_string(&reply).expect("a reply is plain data")))
}
