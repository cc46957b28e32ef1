//! Attempts and checks on other machines. The run and its journal stay here, with the coordinator.
//!
//! An [`order`] and its result travel as parcels through git. A [`Courier`] tells a worker where the order is,
//! and carries the [`calls`] that the worker makes while it works.

mod bay;
mod calls;
mod courier;
mod dispatcher;
mod liaison;
mod order;
mod receiving;
mod routing;
mod sending;
mod uplink;
mod worker;

pub use self::courier::{Connect, Courier, Delivery, Fate, Handler, Intent};
pub(crate) use self::dispatcher::{Dispatcher, Sender};
pub use self::routing::RUNTIMES;
pub(crate) use self::routing::{Label, share_here};
pub(crate) use self::uplink::Uplink;
pub use self::worker::{Offer, Worker};
pub(crate) use crate::repo::parcels::REMOTE;
