//! A JSON-RPC conversation with one server, over whatever carries it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::threads::locked;

pub(super) const MAX_MESSAGE_BYTES: usize = 32 << 20;

pub(super) const NO_SUCH_METHOD: i32 = -32601;
pub(super) const FAILED: i32 = -32603;

/// What is to be sent to the server. It ends when the link is closed.
pub(super) type Outgoing = UnboundedReceiver<Value>;

pub(super) struct Link(Mutex<State>);

struct State {
    /// Or why nothing more can be sent.
    outgoing: Result<UnboundedSender<Value>, String>,
    /// By our own ids, since those of different clients may clash.
    waiting: HashMap<u64, oneshot::Sender<Value>>,
    last_id: u64,
}

pub(super) fn error(code: i32, message: &str) -> Value {
    json!({"error": {"code": code, "message": message}})
}

impl Link {
    pub(super) fn new() -> (Arc<Self>, Outgoing) {
        let (sender, outgoing) = unbounded_channel();
        (
            Arc::new(Self(Mutex::new(State { outgoing: Ok(sender), waiting: HashMap::new(), last_id: 0 }))),
            outgoing,
        )
    }

    /// An object with `result` or `error`.
    pub(super) async fn ask(&self, method: &str, params: &Value) -> Value {
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut state = self.state();
            state.last_id += 1;
            let id = state.last_id;
            let waiter = state.outgoing.is_ok().then_some((id, sender));
            state.waiting.extend(waiter);
            id
        };
        let params = params.as_object().cloned().unwrap_or_default();
        self.send(json!({"id": id, "method": method, "params": params}));
        answer
            .await
            .unwrap_or_else(|_| error(FAILED, self.state().outgoing.as_ref().err().map_or("", |why| why)))
    }

    pub(super) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        if let Ok(outgoing) = &self.state().outgoing {
            outgoing.send(message).ok();
        }
    }

    /// Takes what the server sent. Anything but a request or an answer is dropped.
    pub(super) fn receive(&self, text: &[u8]) {
        let message: Value = serde_json::from_slice(text).unwrap_or_default();
        match (message.get("id").cloned(), message["method"].as_str()) {
            (Some(id), Some(method)) => {
                let mut answer =
                    if method == "ping" { json!({"result": {}}) } else { error(NO_SUCH_METHOD, method) };
                answer["id"] = id;
                self.send(answer);
            }
            (Some(id), None) => self.settle(&id, message),
            (None, _) => {}
        }
    }

    /// Does nothing if the request has its answer already.
    pub(super) fn settle(&self, id: &Value, answer: Value) {
        if let Some(waiting) = id.as_u64().and_then(|id| self.state().waiting.remove(&id)) {
            waiting.send(answer).ok();
        }
    }

    pub(super) fn close(&self, why: &str) {
        let mut state = self.state();
        state.outgoing = Err(why.into());
        state.waiting.clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0)
    }
}
