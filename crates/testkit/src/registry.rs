//! A package registry on loopback. It is also a proxy, behind which it answers for made-up hosts over TLS.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const TOKEN: &str = "made-up-registry-token";

/// It demands the token, as does the registry on loopback.
pub const PRIVATE: &str = "https://registry.invalid";
/// It demands nothing.
pub const STORE: &str = "https://store.invalid";

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub url: String,
    pub login: Option<String>,
}

#[derive(Default)]
struct State {
    /// By URL: the status line and any headers, and the body.
    pages: BTreeMap<String, (String, Vec<u8>)>,
    calls: Vec<Call>,
}

pub struct MockRegistry {
    pub url: String,
    /// In PEM.
    pub certificate: String,
    state: Arc<Mutex<State>>,
}

impl MockRegistry {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let names = [PRIVATE, STORE].map(|url| url.replace("https://", ""));
        let identity = rcgen::generate_simple_self_signed(names).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der()).into();
        let tls = ServerConfig::builder_with_provider(default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key).unwrap());
        let registry = Self { url: url.clone(), certificate: identity.cert.pem(), state: Arc::default() };
        let state = registry.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (state, tls, url) = (state.clone(), tls.clone(), url.clone());
                std::thread::spawn(move || converse(stream, &url, tls, &state));
            }
        });
        registry
    }

    pub fn serve(&self, url: &str, kind: &str, body: impl Into<Vec<u8>>) {
        let page = (format!("200 OK\r\ncontent-type: {kind}"), body.into());
        self.state.lock().unwrap().pages.insert(url.into(), page);
    }

    pub fn redirect(&self, url: &str, to: &str) {
        self.state
            .lock()
            .unwrap()
            .pages
            .insert(url.into(), (format!("302 Found\r\nlocation: {to}"), Vec::new()));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().calls.clone()
    }
}

fn converse(mut stream: TcpStream, own: &str, tls: Arc<ServerConfig>, state: &Mutex<State>) -> Option<()> {
    let call = read_call(&mut stream, own)?;
    if call.method != "CONNECT" {
        return answer(&mut stream, call, state);
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
    let mut stream = StreamOwned::new(ServerConnection::new(tls).ok()?, stream);
    let call = read_call(&mut stream, &format!("https://{}", call.url.trim_end_matches(":443")))?;
    answer(&mut stream, call, state)
}

fn read_call(stream: &mut impl Read, origin: &str) -> Option<Call> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut words = head.first()?.split(' ');
    let (method, target) = (words.next()?.into(), words.next()?.replace("%2f", "/").replace("%2F", "/"));
    let url = if target.starts_with('/') { format!("{origin}{target}") } else { target };
    let mut headers = head.iter().filter_map(|line| line.split_once(": "));
    let login = headers.find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    Some(Call { method, url, login: login.map(|(_, value)| value.into()) })
}

fn answer(stream: &mut impl Write, call: Call, state: &Mutex<State>) -> Option<()> {
    let pair = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, format!("me:{TOKEN}"));
    let is_known = call.login.as_ref().is_some_and(|login| login.ends_with(TOKEN) || login.ends_with(&pair));
    let mut state = state.lock().unwrap();
    let (head, body) = match state.pages.get(&call.url) {
        _ if !is_known && !call.url.starts_with(STORE) => ("401 Unauthorized".into(), Vec::new()),
        page => page.cloned().unwrap_or(("404 Not Found".into(), Vec::new())),
    };
    let sent = if call.method == "HEAD" { &[][..] } else { &body };
    state.calls.push(call);
    let head = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), sent].concat()).and_then(|()| stream.flush()).ok()
}
