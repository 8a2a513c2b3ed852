//! The page for trying queries in a browser. Its two files are built into the program.

use tidewheel::http::Response;

use crate::error::Result;

pub fn html(res: &Response) -> Result<()> {
    send(res, "text/html; charset=utf-8", include_str!("../../page/index.html"))
}

pub fn script(res: &Response) -> Result<()> {
    send(res, "text/javascript; charset=utf-8", include_str!("../../page/page.js"))
}

fn send(res: &Response, media_type: &str, file: &str) -> Result<()> {
    res.header("Content-Type", media_type)
        .header("Content-Security-Policy", "frame-ancestors 'none'")
        .end(file);
    Ok(())
}
