//! HTTP between a step and the broker, from either end.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::{Response, StatusCode, header};
use reqwest::Body;

/// Asks the broker from inside a step, and returns its status and body. There is no runtime there, and no proxy may be used.
pub(crate) fn post(
    address: &str,
    path: &str,
    body: &[u8],
    patience: Option<Duration>,
) -> io::Result<(u16, Vec<u8>)> {
    let address = address.parse().map_err(io::Error::other)?;
    let mut stream = TcpStream::connect_timeout(&address, patience.unwrap_or(Duration::MAX))?;
    stream.set_read_timeout(patience)?;
    stream.set_write_timeout(patience)?;
    let head = format!("POST {path} HTTP/1.0\r\ncontent-length: {}\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat())?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    let parse = || {
        let end = answer.windows(4).position(|four| four == b"\r\n\r\n")?;
        let status = str::from_utf8(&answer[..end]).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some((status, answer[end + 4..].to_vec()))
    };
    parse().ok_or_else(|| io::Error::other("the engine did not answer"))
}

/// All of a body, unless it is longer than `limit`.
pub(crate) async fn whole<B>(body: B, limit: usize) -> Result<Bytes>
where
    B: hyper::body::Body,
    B::Error: std::error::Error + Send + Sync + 'static,
{
    Ok(Limited::new(body, limit).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

pub(crate) fn plain_response(
    status: StatusCode,
    kind: &'static str,
    body: impl Into<Body>,
) -> Response<Body> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
    response
}
