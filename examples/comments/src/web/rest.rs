//! The REST API.

use serde_json::Value;
use tidewheel::http::{Request, Response};

use super::{read_object, send, send_json};
use crate::comment::{Id, parse_id, parse_page_size};
use crate::error::{Error, Result};
use crate::service::Service;

pub async fn create(service: &Service, req: &Request, res: &Response) -> Result<()> {
    let Some(Value::String(content)) = read_object(req).await?.remove("content") else {
        return Err(Error::bad_request("the body must have \"content\", as a string"));
    };
    let comment = service.add(content).await?;
    send(res.header("Location", format!("/comments/{}", comment.id)), 201, &comment);
    Ok(())
}

pub async fn list(service: &Service, req: &Request, res: &Response) -> Result<()> {
    let size = parse_page_size(req.query_param("limit").as_deref())?;
    let cursor = req.query_param("cursor").map(|text| parse_id("cursor", &text)).transpose()?;
    send(res, 200, &service.list(size, cursor).await?);
    Ok(())
}

pub async fn show(service: &Service, id: &str, res: &Response) -> Result<()> {
    let id = parse_id("id", id)?;
    send_json(res, 200, service.find_json(id).await?.ok_or_else(|| not_found(id))?);
    Ok(())
}

pub async fn delete(service: &Service, id: &str, res: &Response) -> Result<()> {
    let id = parse_id("id", id)?;
    service.remove(id).await?.ok_or_else(|| not_found(id))?;
    res.status(204).end("");
    Ok(())
}

fn not_found(id: Id) -> Error {
    Error::new(404, format!("there is no comment {id}"))
}
