//! Tells this user's connections from those of other accounts, by the sockets that the user's processes hold.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// Offsets in `struct socket_fdinfo` of `<sys/proc_info.h>`, which the `libc` crate lacks.
const KIND: usize = 256;
const REMOTE_PORT: usize = 264;
const LOCAL_PORT: usize = 268;
const VERSIONS: usize = 288;
const REMOTE_HOST: usize = 296;
const LOCAL_HOST: usize = 312;

const SOCKINFO_TCP: i32 = 2;
const INI_IPV4: u8 = 1;

/// Whether the caller is this user's. It is not, if the kernel cannot say.
#[cfg(target_os = "macos")]
pub fn is_own_connection(stream: &std::net::TcpStream) -> bool {
    let Some(wanted) = stream.peer_addr().ok().zip(stream.local_addr().ok()) else { return false };
    super::sys::own_sockets().any(|socket| ends(&socket) == Some(wanted))
}

/// The local and the remote end of a TCP socket.
fn ends(socket: &[u8]) -> Option<(SocketAddr, SocketAddr)> {
    let end = |host: usize, port: usize| {
        let bytes: [u8; 16] = *socket.get(host..)?.first_chunk()?;
        let host = match socket.get(VERSIONS)? & INI_IPV4 {
            0 => Ipv6Addr::from(bytes).to_canonical(),
            _ => IpAddr::from(*bytes.last_chunk::<4>()?),
        };
        Some(SocketAddr::new(host, u16::from_be_bytes(*socket.get(port..)?.first_chunk()?)))
    };
    let is_tcp = i32::from_ne_bytes(*socket.get(KIND..)?.first_chunk()?) == SOCKINFO_TCP;
    end(LOCAL_HOST, LOCAL_PORT).zip(end(REMOTE_HOST, REMOTE_PORT)).filter(|_| is_tcp)
}

#[test]
fn only_a_whole_tcp_socket_has_ends() {
    // The header's fields in order: all before the kind, the kind, the ports, the versions and the hosts.
    let socket = |kind: u8| {
        let (before, ports) = ([0; 24 + 136 + 16 + 12 + 16 + 4 + 48], [0, 80, 0, 0, 1, 2, 0, 0]);
        let host = |last: u8| [&[0; 12][..], &[127, 0, 0, last]].concat();
        let versions = [1, 0, 0, 0, 0, 0, 0, 0];
        [&before[..], &[kind, 0, 0, 0, 0, 0, 0, 0], &ports, &[0; 16], &versions, &host(1), &host(2)].concat()
    };
    assert_eq!(ends(&socket(2)), "127.0.0.2:258".parse().ok().zip("127.0.0.1:80".parse().ok()));
    assert_eq!([ends(&socket(1)), ends(&socket(2)[..LOCAL_HOST]), ends(&[])], [None; 3]);
}
