//! Messages between the engine, the keeper and a jail's first process.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// So also the most ports that a jail can have.
const MAX_DESCRIPTORS: usize = 32;

pub(crate) fn send(line: &UnixStream, byte: u8, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many ports"));
    }
    retry_on_intr(|| sendmsg(line, &[IoSlice::new(&[byte])], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// The byte is 0 once the other end has closed.
pub(crate) fn receive(line: &UnixStream) -> io::Result<(u8, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let (mut control, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
    retry_on_intr(|| {
        recvmsg(line, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            descriptors.extend(passed);
        }
    }
    Ok((byte[0], descriptors))
}

pub(crate) fn write(mut line: &UnixStream, order: &impl Serialize) -> io::Result<()> {
    let order = postcard::to_stdvec(order).map_err(io::Error::other)?;
    line.write_all(&[&order.len().to_ne_bytes(), &order[..]].concat())
}

pub(super) fn read<T: DeserializeOwned>(mut line: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    line.read_exact(&mut length)?;
    let mut order = vec![0; usize::from_ne_bytes(length)];
    line.read_exact(&mut order)?;
    postcard::from_bytes(&order).map_err(io::Error::other)
}

pub(super) fn complain(mut line: &UnixStream, byte: u8, error: &io::Error) {
    line.write_all(&[&[byte], error.to_string().as_bytes()].concat()).ok();
}

/// The rest of a complaint. It ends in a reset if the other side left an order unread.
pub(crate) fn reason(mut line: &UnixStream) -> String {
    let mut reason = Vec::new();
    line.read_to_end(&mut reason).ok();
    String::from_utf8_lossy(&reason).into()
}
