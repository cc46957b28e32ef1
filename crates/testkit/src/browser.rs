//! A plain HTTP client for loopback, and Chromium driven through it by chromedriver.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}{}", self.head, self.body);
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {}", self.body))
    }
}

/// `line` is as in `GET /path`. The host is the address, unless `headers` names another.
pub fn request(port: u16, line: &str, headers: &[&str], body: &str) -> Response {
    let host = format!("host: 127.0.0.1:{port}");
    let host = Some(host.as_str()).filter(|_| !headers.iter().any(|header| header.starts_with("host:")));
    let headers: String = headers.iter().chain(&host).map(|header| format!("{header}\r\n")).collect();
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let request = format!("{line} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).unwrap();
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).unwrap() > 2 {}
    let mut response = Response { status: head[9..12].parse().unwrap(), head, body: String::new() };
    let length = response.header("content-length").map_or(0, |length| length.parse().unwrap());
    stream.take(length).read_to_string(&mut response.body).unwrap();
    response
}

pub struct Browser {
    driver: Child,
    port: u16,
    session: String,
    _home: TempDir,
}

fn on_path(name: &str) -> PathBuf {
    let search_path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&search_path).map(|dir| dir.join(name)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("{name} is not on PATH: install chromium and chromium-driver"))
}

impl Browser {
    pub fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new(on_path("chromedriver"));
        command.arg("--port=0").env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path());
        command.stdout(Stdio::piped()).stderr(Stdio::null());
        // It takes a port that is free for IPv6, and gives up if that is in use for IPv4.
        let start = |_| {
            let mut driver = command.spawn().unwrap();
            let mut said = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
            let port = said.find_map(|line| {
                line.split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok()
            });
            port.map(|port| (driver, port))
        };
        let (driver, port) = (0..5).find_map(start).expect("chromedriver starts");
        let mut browser = Self { driver, port, session: String::new(), _home: home };

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars";
        let mut flags: Vec<_> = flags.split(' ').collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE *.localhost, EXCLUDE localhost, EXCLUDE 127.0.0.1");
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"binary": on_path("chromium"), "args": flags}});
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": options}}));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.emulate(1280, 900, "light");
        browser
    }

    fn try_call(&self, path: &str, body: Value) -> Response {
        request(self.port, &format!("POST /session{}{path}", self.session), &[], &body.to_string())
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        self.try_call(path, body).is(200).json()["value"].take()
    }

    fn devtools(&self, cmd: &str, params: Value) -> Value {
        self.call("/goog/cdp/execute", json!({"cmd": cmd, "params": params}))
    }

    /// `scheme` is `light` or `dark`.
    pub fn emulate(&self, width: u32, height: u32, scheme: &str) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    /// The value of an expression in the page.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until an element that `selector` finds is shown and has this text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .some(it => it.checkVisibility() && it.textContent.includes(arguments[1]))";
        crate::eventually(&format!("`{selector}` shows {text:?}"), || {
            self.try_call("/execute/sync", json!({"script": script, "args": [selector, text]})).json()["value"]
                == true
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.sees(selector, "");
        // The page may be brought up to date under the pointer. After these errors nothing has been clicked.
        let misses = [
            "no such element",
            "stale element reference",
            "element not interactable",
            "element click intercepted",
        ];
        let reached = |answer: Response| {
            let is_miss = misses.iter().any(|miss| answer.json()["value"]["error"] == *miss);
            (!is_miss).then(|| answer.is(200).json()["value"].take())
        };
        let click = || {
            let found =
                reached(self.try_call("/element", json!({"using": "css selector", "value": selector})))?;
            let id = found.as_object().and_then(|found| found.values().next()?.as_str()).unwrap();
            reached(self.try_call(&format!("/element/{id}/click"), json!({})))
        };
        crate::eventually(&format!("`{selector}` can be clicked"), || click().is_some());
    }

    /// Presses each key in turn. `\t` is Tab and `\n` is Enter.
    pub fn press(&self, keys: &str) {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        self.call(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if !self.session.is_empty() {
            request(self.port, &format!("DELETE /session{}", self.session), &[], "");
        }
        self.driver.kill().ok();
        self.driver.wait().ok();
    }
}
