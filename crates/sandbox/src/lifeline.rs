//! Messages on the socket between the engine and the process that launches a jail.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) const TERMINATE: u8 = b'T';

/// The first byte on the lifeline. An exit code follows `Started`, a reason the others.
#[derive(Clone, Copy)]
pub(crate) enum Report {
    Started = 1,
    Unavailable,
    #[cfg(target_os = "linux")]
    Failed,
}

pub(crate) fn write(mut line: &UnixStream, order: &impl Serialize) -> io::Result<()> {
    let order = postcard::to_stdvec(order).map_err(io::Error::other)?;
    line.write_all(&[&order.len().to_ne_bytes(), &order[..]].concat())
}

pub(crate) fn read<T: DeserializeOwned>(mut line: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    line.read_exact(&mut length)?;
    let mut order = vec![0; usize::from_ne_bytes(length)];
    line.read_exact(&mut order)?;
    postcard::from_bytes(&order).map_err(io::Error::other)
}

pub(crate) fn complain(mut line: &UnixStream, byte: u8, error: &io::Error) {
    line.write_all(&[&[byte], error.to_string().as_bytes()].concat()).ok();
}

/// The rest of a complaint. It ends in a reset if the other side left an order unread.
pub(crate) fn reason(mut line: &UnixStream) -> String {
    let mut reason = Vec::new();
    line.read_to_end(&mut reason).ok();
    String::from_utf8_lossy(&reason).into()
}
