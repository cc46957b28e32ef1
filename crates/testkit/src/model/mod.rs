//! A scripted model server on loopback, which answers in whichever protocol the path asks for.

mod anthropic;
mod errors;
mod gemini;
mod openai;
mod reply;
mod request;
mod response;
#[cfg(test)]
mod tests;

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

pub use reply::{Gate, Reply};
pub use request::Request;

/// The usage that every reply reports.
const TOKENS_IN: u64 = 100;
const TOKENS_OUT: u64 = 20;

pub struct MockModel {
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl MockModel {
    /// The script answers every request but those that only count tokens.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, script) = (model.requests.clone(), Arc::new(script));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, script) = (requests.clone(), script.clone());
                std::thread::spawn(move || {
                    let request = Request::read(&stream)?;
                    requests.lock().unwrap().push(request.clone());
                    let reply = request.token_count().unwrap_or_else(|| script(&request));
                    response::to(&request, reply).send(&stream).ok()
                });
            }
        });
        model
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
