//! Counts a model's reply as it streams through.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::sync::OwnedSemaphorePermit;
use wavelock_core::event::Activity;
use wavelock_core::meter::{Meter, Price};
use wavelock_core::{Cause, Failure};

use super::Session;

/// One call's cost. It is charged when dropped, so also if the reply was cut short.
pub(super) struct Tab {
    session: Arc<Session>,
    model: String,
    request_bytes: usize,
    /// Absent if the call costs nothing.
    meter: Option<Meter>,
}

impl Tab {
    pub(super) fn open(session: &Arc<Session>, model: &str, request_bytes: usize, is_free: bool) -> Self {
        Self {
            session: session.clone(),
            model: model.into(),
            request_bytes,
            meter: (!is_free).then(Meter::default),
        }
    }

    pub(super) fn cancel(mut self) {
        self.meter = None;
    }

    fn settle(&mut self) {
        let Some(meter) = self.meter.take() else { return };
        let session = &self.session;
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
            Some(Ok(frame)) => {
                self.tab.meter.iter_mut().zip(frame.data_ref()).for_each(|(meter, data)| meter.feed(data))
            }
            // Before the step sees the end, so that its next call is judged with this one counted.
            _ => self.tab.settle(),
        }
        Poll::Ready(frame)
    }
}
