//! Counts a model's reply as it streams through.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::sync::OwnedSemaphorePermit;
use wavelock_core::event::Activity;
use wavelock_core::meter::{Meter, Price};
use wavelock_core::{Cause, Failure};

use super::Session;
use super::trouble::{self, LONGEST_WAIT_IN_PLACE, Trouble};

/// A failed response's last event repeats the request's instructions and tools.
const KEPT_BYTES: usize = 256 << 10;

/// One call's cost. It is charged when dropped, so also if the reply was cut short.
pub(super) struct Tab {
    session: Arc<Session>,
    model: String,
    request_bytes: usize,
    /// Absent if the call costs nothing.
    meter: Option<Meter>,
    /// The end of the reply, where an error would be.
    end: Vec<u8>,
    has_output: bool,
}

impl Tab {
    pub(super) fn open(session: &Arc<Session>, model: &str, request_bytes: usize, is_free: bool) -> Self {
        Self {
            session: session.clone(),
            model: model.into(),
            request_bytes,
            meter: (!is_free).then(Meter::default),
            end: Vec::new(),
            has_output: false,
        }
    }

    pub(super) fn cancel(mut self) {
        self.meter = None;
    }

    fn feed(&mut self, data: &[u8]) {
        self.meter.iter_mut().for_each(|meter| meter.feed(data));
        self.has_output = self.has_output || data.windows(5).any(|word| word == b"delta");
        self.end.extend_from_slice(data);
        if self.end.len() > 2 * KEPT_BYTES {
            self.end.drain(..self.end.len() - KEPT_BYTES);
        }
    }

    fn settle(&mut self) {
        let Some(meter) = self.meter.take() else { return };
        let session = &self.session;
        if let Some((found, detail)) = trouble::in_stream(&self.end) {
            match found {
                Trouble::OutOfCredit => _ = session.end_with(trouble::put_off(None, &detail)),
                Trouble::RateLimit(Some(reset)) if reset > LONGEST_WAIT_IN_PLACE => {
                    _ = session.end_with(trouble::put_off(Some(reset), &detail))
                }
                Trouble::Overflow => _ = session.overflows.fetch_add(1, Ordering::Relaxed),
                _ => {}
            }
            session.report(Activity::Notice(format!("the model's reply ended in an error: {detail}")));
            if !self.has_output {
                return;
            }
        }
        session
            .priced_by_user
            .fetch_or(Price::is_users(&self.model, &session.broker.prices), Ordering::Relaxed);
        let usage = meter.usage(self.request_bytes, Price::of(&self.model, &session.broker.prices));
        if let Some(Err(error)) = session.purse.as_ref().map(|purse| purse.charge(usage)) {
            session.end_with(Failure::new(Cause::Setup, format!("cannot record spending: {error:#}")));
        }
        session.report(Activity::ModelCall { model: std::mem::take(&mut self.model), status: 200, usage });
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        self.settle();
    }
}

pub(super) struct Metered {
    pub(super) body: reqwest::Body,
    pub(super) tab: Tab,
    pub(super) _place: OwnedSemaphorePermit,
}

impl Body for Metered {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<reqwest::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.tab.session.note_life();
        match &frame {
            Some(Ok(frame)) => frame.data_ref().into_iter().for_each(|data| self.tab.feed(data)),
            // Before the step sees the end, so that its next call is judged with this one counted.
            _ => self.tab.settle(),
        }
        Poll::Ready(frame)
    }
}
