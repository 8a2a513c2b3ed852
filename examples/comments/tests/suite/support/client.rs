//! A running instance, as its clients see it.

use std::io::{self, Write};
use std::net::TcpStream;

use redis_link::testing::{PATIENCE, Process, wait_until};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// Dropping it is `kill -9`.
pub struct App {
    pub address: String,
    pub process: Process,
    pub log: NamedTempFile,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub fn read(stream: TcpStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(PATIENCE))?;
        let wire = io::read_to_string(stream)?;
        let (head, text) = wire.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        let (status, json) = (head[9..12].parse().unwrap(), text.parse().unwrap_or_default());
        Ok(Self { status, head: head.to_owned(), text: text.to_owned(), json })
    }

    pub fn fetch(address: &str, line: &str, fields: &str, body: &[u8]) -> io::Result<Self> {
        let host =
            if fields.contains("Host:") { String::new() } else { format!("Host: {address}\r\n") };
        let length = body.len();
        let head = format!(
            "{line} HTTP/1.1\r\n{host}{fields}Connection: close\r\nContent-Length: {length}\r\n\r\n"
        );
        let mut stream = TcpStream::connect(address)?;
        stream.write_all(&[head.as_bytes(), body].concat())?;
        Self::read(stream)
    }

    /// Checks the status, and that the error, in either API's form, has `cause` in it.
    #[track_caller]
    pub fn is_error(&self, status: u16, cause: &str) {
        let message = self.json["error"].as_str().or(self.json["errors"][0]["message"].as_str());
        assert!(
            self.status == status && message.is_some_and(|message| message.contains(cause)),
            "wanted {status} and {cause:?}, got {} and {:.300}",
            self.status,
            self.text
        );
    }
}

impl App {
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn has_logged(&self, text: &str) {
        wait_until(&format!("the log has {text:?}"), || self.log().contains(text));
    }

    pub fn send(&self, line: &str, body: impl AsRef<[u8]>) -> Reply {
        Reply::fetch(&self.address, line, "", body.as_ref()).unwrap()
    }

    pub fn get(&self, target: &str) -> Reply {
        self.send(&format!("GET {target}"), "")
    }

    pub fn post(&self, content: &str) -> Reply {
        self.send("POST /comments", json!({ "content": content }).to_string())
    }

    #[track_caller]
    pub fn add(&self, content: &str) -> i64 {
        let reply = self.post(content);
        assert_eq!(reply.status, 201, "{}", reply.text);
        reply.json["id"].as_i64().unwrap()
    }

    pub fn show(&self, id: i64) -> Reply {
        self.get(&format!("/comments/{id}"))
    }

    pub fn delete(&self, id: i64) -> Reply {
        self.send(&format!("DELETE /comments/{id}"), "")
    }

    pub fn graphql(&self, query: &str) -> Reply {
        self.graphql_with(query, Value::Null)
    }

    pub fn graphql_with(&self, query: &str, variables: Value) -> Reply {
        self.send("POST /graphql", json!({ "query": query, "variables": variables }).to_string())
    }

    /// Every comment, newest first, page by page.
    pub fn all(&self) -> Vec<Value> {
        let (mut all, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/comments?limit=100{cursor}")).json;
            all.extend(page["comments"].as_array().unwrap().clone());
            let Some(next) = page["next_cursor"].as_i64() else { return all };
            cursor = format!("&cursor={next}");
        }
    }
}
