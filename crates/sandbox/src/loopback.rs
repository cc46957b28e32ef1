//! Who holds the TCP sockets of this machine. That matters where a jail has no loopback of its own.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};

struct Socket {
    local: SocketAddr,
    remote: SocketAddr,
    is_listening: bool,
    user: u32,
    /// 0 once it has been closed, and then `user` says nothing.
    inode: u64,
}

/// Those that listen come first.
fn table(name: &str) -> impl Iterator<Item = Socket> + use<> {
    let lines =
        File::open(format!("/proc/net/{name}")).into_iter().flat_map(|file| BufReader::new(file).lines());
    lines.map_while(Result::ok).filter_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, local, remote, state, _, _, _, user, _, inode, ..] = fields[..] else { return None };
        Some(Socket {
            local: address(local)?,
            remote: address(remote)?,
            is_listening: state == "0A",
            user: user.parse().ok()?,
            inode: inode.parse().ok()?,
        })
    })
}

/// The kernel prints an address as 32-bit numbers, each in this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let host: IpAddr = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => Ipv4Addr::from(bytes).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

/// The inodes of the sockets that listen on a port.
pub(crate) fn listeners_on(port: u16) -> Vec<u64> {
    let listening = ["tcp", "tcp6"].into_iter().flat_map(|name| table(name).take_while(|it| it.is_listening));
    listening.filter(|socket| socket.local.port() == port).map(|socket| socket.inode).collect()
}

/// Whether the caller is this user's, and not another account's.
pub fn is_own_connection(stream: &TcpStream) -> bool {
    let Some(ends) = stream.peer_addr().ok().zip(stream.local_addr().ok()) else { return false };
    let is_theirs = |socket: &Socket| !socket.is_listening && (socket.local, socket.remote) == ends;
    let is_own = |socket: Socket| socket.inode != 0 && socket.user == rustix::process::geteuid().as_raw();
    // The table can skip a line if it changes while it is read.
    let tables = ["tcp", "tcp6"].into_iter().cycle().take(6);
    tables.flat_map(table).find(is_theirs).is_some_and(is_own)
}
