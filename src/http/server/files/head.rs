//! The status and the fields that go with a file, and which of its bytes follow them.

use std::ops::Range;

use smallvec::smallvec;

use super::body::{Body, Part};
use super::conditions::{self, Verdict};
use super::open_file::OpenFile;
use super::{Settings, ranges, refuse};
use crate::http::Response;

/// Sets the head, and returns the body to send. If the answer needs none of the file, it is ended.
pub(super) fn prepare(res: &Response, file: &OpenFile, folder: Option<&Settings>) -> Option<Body> {
    let (request, length) = (&res.0.head, file.length);
    let [has_type, has_type_options, has_cache_control] =
        ["content-type", "x-content-type-options", "cache-control"].map(|name| has(res, name));
    if folder.is_some_and(|folder| folder.precompressed) {
        res.header("Vary", "Accept-Encoding");
    }

    // An error page, or the answer to a POST, is not the thing that the conditions are about.
    let mut ranges = None;
    if res.status_code() == 200 && matches!(request.method(), "GET" | "HEAD") {
        let validators = &file.validators;
        let verdict = conditions::judge(request.fields(), validators);
        ranges = (request.fields().get("range"))
            .filter(|_| !request.is_head && conditions::allows_range(request.fields(), validators))
            .and_then(|field| ranges::parse(field, length));
        let refusal = match (&verdict, &ranges) {
            (Verdict::Failed, _) => Some(412),
            (Verdict::Send, Some(ranges)) if ranges.is_empty() => {
                res.header("Content-Range", format!("bytes */{length}"));
                Some(416)
            }
            _ => None,
        };
        if let Some(status) = refusal {
            refuse(res, status);
            return None;
        }
        res.header("ETag", &validators.etag);
        let cache_control = folder.and_then(|folder| folder.cache_control.as_ref());
        if let Some(value) = cache_control.filter(|_| !has_cache_control) {
            res.header("Cache-Control", value);
        }
        if let Verdict::NotModified = verdict {
            res.status(304).end("");
            return None;
        }
        res.header("Last-Modified", &validators.last_modified_text);
        res.header("Accept-Ranges", "bytes");
    }

    if !has_type {
        res.header("Content-Type", &file.content_type);
    }
    if !has_type_options {
        // Otherwise a browser may guess that an upload is a page or a script, and run it.
        res.header("X-Content-Type-Options", "nosniff");
    }
    if let Some(coding) = file.coding {
        res.header("Content-Encoding", coding);
    }
    let body = match ranges.as_deref() {
        Some([range]) => {
            res.status(206).header("Content-Range", content_range(range, length));
            smallvec![Part::File(range.clone())]
        }
        // A coding would be taken to apply to the multipart body, and not to its parts.
        Some(ranges) if !has(res, "content-encoding") => multipart(res, ranges, length),
        _ => smallvec![Part::File(0..length)],
    };
    let total: u64 = body.iter().map(Part::len).sum();
    res.header("Content-Length", itoa::Buffer::new().format(total));
    if request.is_head {
        res.end("");
        return None;
    }
    Some(body)
}

fn has(res: &Response, name: &str) -> bool {
    let reply = res.0.outgoing.reply.borrow();
    reply.fields.iter().any(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()))
}

fn content_range(range: &Range<u64>, length: u64) -> String {
    format!("bytes {}-{}/{length}", range.start, range.end - 1)
}

/// Several ranges as `multipart/byteranges` (RFC 9110, 14.6).
fn multipart(res: &Response, ranges: &[Range<u64>], length: u64) -> Body {
    // It is random, so that no file can be made to contain it.
    let boundary = format!("{:016x}", crate::extend::random());
    let media_type = res.get_header("content-type").unwrap_or_default();
    res.status(206).header("Content-Type", format!("multipart/byteranges; boundary={boundary}"));
    let parts = ranges.iter().flat_map(|range| {
        let place = content_range(range, length);
        let head = format!(
            "\r\n--{boundary}\r\nContent-Type: {media_type}\r\nContent-Range: {place}\r\n\r\n"
        );
        [Part::Text(head), Part::File(range.clone())]
    });
    parts.chain([Part::Text(format!("\r\n--{boundary}--\r\n"))]).collect()
}
