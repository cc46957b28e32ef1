//! What a process is given from outside its walls, for as long as it runs.

use std::pin::Pin;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Request, Response};
use reqwest::Body;
use wavelock_sandbox::Mount;

use super::Session;

/// First on the `PATH` of a process that is supplied with a file in it.
pub(crate) const PROGRAMS: &str = "/run/wave/bin";

pub(crate) type Reply<'a> = Pin<Box<dyn Future<Output = Response<Body>> + Send + 'a>>;

/// Answers one family of requests to the broker. Like the broker, it trusts none of them.
pub(crate) trait Desk: Send + Sync {
    /// The start of the paths that it answers, such as `/wave/forge/`.
    fn prefix(&self) -> &str;

    fn serve<'a>(&'a self, session: &'a Arc<Session>, request: Request<Incoming>) -> Reply<'a>;
}

#[derive(Default)]
pub(crate) struct Supply {
    pub(crate) mounts: Vec<Mount>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) desks: Vec<Box<dyn Desk>>,
}
