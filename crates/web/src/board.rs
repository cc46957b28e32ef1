//! What agents and people have posted, and the questions among it that wait for a person.

use askama::Template;
use serde::Serialize;
use wavelock_core::board::Record;
use wavelock_views::name_of;

use crate::words::{Moment, State};

#[derive(Serialize, Template)]
#[serde(transparent)]
#[template(path = "post.html")]
pub(crate) struct Post {
    pub(crate) record: Record,
}

impl askama::filters::HtmlSafe for Post {}

impl From<Record> for Post {
    fn from(record: Record) -> Self {
        Self { record }
    }
}

impl Post {
    fn state(&self) -> State {
        State(if self.record.is_blocking() { "blocking".into() } else { name_of(self.record.status) })
    }

    fn time(&self) -> Option<Moment> {
        self.record.created_at.parse().ok().map(Moment)
    }
}
