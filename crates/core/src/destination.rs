//! The places that a step may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

/// One entry of `allowed_domains`: `example.com`, `*.example.com`, `*` or an address, with or without a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Destination {
    host: String,
    port: Option<u16>,
}

impl Destination {
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let (host, port) = match text.rsplit_once(':').filter(|_| parse_address(&text).is_none()) {
            Some((host, port)) => (host, port.parse().ok().filter(|port| *port > 0).map(Some)),
            None => (&*text, Some(None)),
        };
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let host = host.trim_end_matches('.');
        let is_host = host == "*"
            || parse_address(host).is_some()
            || host.strip_prefix("*.").unwrap_or(host).split('.').all(is_label);
        let Some(port) = port.filter(|_| is_host) else {
            return Err("expected a host such as `example.com`, `*.example.com` or `10.0.0.5:8080`, without a scheme or path".into());
        };
        let destination = Self { host: host.into(), port };
        if destination.is_loopback() && port.is_none() {
            return Err(format!("name one port of this machine, as in `{host}:8080`"));
        }
        Ok(destination)
    }

    /// Whether it permits asking for this host. A name without a port stands for HTTP and HTTPS.
    pub fn permits(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let address = parse_address(&host).or((host == "localhost").then_some(Ipv4Addr::LOCALHOST.into()));
        if self.address().is_some() {
            return address.is_some_and(|address| self.names(address, port));
        }
        let fits = self.host.strip_prefix('*').map_or(host == self.host, |ending| host.ends_with(ending));
        fits && self.port.map_or(matches!(port, 80 | 443), |named| named == port)
    }

    pub fn is_pattern(&self) -> bool {
        self.host.starts_with('*')
    }

    /// Whether it names this very address, which a private one needs.
    pub fn names(&self, address: IpAddr, port: u16) -> bool {
        let address = address.to_canonical();
        let is_same = self.address() == Some(address)
            || self.host == "localhost" && address == std::net::Ipv6Addr::LOCALHOST;
        is_same && self.port.is_none_or(|named| named == port)
    }

    /// It names this machine or its private network, which only the user can allow.
    pub fn is_private(&self) -> bool {
        self.address().is_some_and(|address| !is_public(address))
    }

    /// The host and port, if it is a port of this machine.
    pub fn local_port(&self) -> Option<(&str, u16)> {
        self.port.filter(|_| self.is_loopback()).map(|port| (&*self.host, port))
    }

    fn is_loopback(&self) -> bool {
        self.address().is_some_and(|address| address.is_loopback())
    }

    fn address(&self) -> Option<IpAddr> {
        parse_address(&self.host).or((self.host == "localhost").then_some(Ipv4Addr::LOCALHOST.into()))
    }
}

fn parse_address(host: &str) -> Option<IpAddr> {
    let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    bare.parse::<IpAddr>().ok().map(|address| address.to_canonical())
}

/// Whether an address is on the internet at large.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let [first, second, third, _] = v4.octets();
            let is_reserved = matches!(
                (first, second, third),
                (0 | 224.., ..) | (100, 64..128, _) | (198, 18 | 19, _) | (192, 0, 0)
            );
            !(v4.is_private() || v4.is_loopback() || v4.is_link_local() || is_reserved)
        }
        IpAddr::V6(v6) => match v6.segments() {
            // Two forms that carry an IPv4 address inside.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => first & 0xe000 == 0x2000,
        },
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for Destination {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(&text)
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> Self {
        destination.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permits(rule: &str, host: &str, port: u16) -> bool {
        Destination::new(rule).unwrap().permits(host, port)
    }

    #[test]
    fn a_name_covers_itself_on_the_web_ports() {
        assert!(permits(" Example.com ", "EXAMPLE.com.", 443));
        assert!(!permits("example.com", "example.com", 22) && permits("example.com:22", "example.com", 22));
        assert!(
            !permits("example.com", "a.example.com", 443) && permits("*.example.com", "a.b.example.com", 443)
        );
        assert!(
            !permits("*.example.com", "notexample.com", 443)
                && !permits("*.example.com", "example.com.test", 443)
        );
    }

    #[test]
    fn urls_and_all_of_loopback_are_refused() {
        for text in ["https://example.com", "example.com/path", "a.*.com", "", "localhost", "::1", "a:0"] {
            assert!(Destination::new(text).is_err(), "{text}");
        }
        assert!(permits("[::1]:80", "[::1]", 80) && permits("localhost:80", "127.0.0.1", 80));
    }

    #[test]
    fn private_addresses_are_known_in_each_spelling() {
        let private = "127.0.0.2 0.0.0.0 10.1.1.1 172.31.0.1 192.168.0.1 169.254.1.1 100.100.1.1 ::1 :: fd00::1 fe80::1 \
                       ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        assert!(private.split(' ').all(|text| !is_public(text.parse().unwrap())));
        assert!(
            ["203.0.113.1", "2001:db8::1", "64:ff9b::cb00:7101"]
                .iter()
                .all(|text| is_public(text.parse().unwrap()))
        );
    }
}
