//! Each page is one value, which is rendered as HTML or given as JSON.

mod gate;
mod history;
mod inbox;
mod run;
mod step;

use anyhow::Result;

pub(crate) use self::gate::Gate;
pub(crate) use self::history::History;
pub(crate) use self::inbox::{Ask, Inbox};
pub(crate) use self::run::RunPage;
pub(crate) use self::step::StepPage;
use crate::Site;
use crate::routes::Asked;

pub(crate) trait Page: askama::Template + serde::Serialize + Sized {
    /// The link at the top that it belongs under.
    const SECTION: &'static str = "";

    fn new(site: &Site, asked: &Asked) -> Result<Self>;

    fn title(&self) -> String;
}
