//! Starts and stops a project's services, outside the sandbox.

mod instance;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use wavelock_core::service::Service;
use wavelock_core::{Cause, Digest, Failure};
use wavelock_sandbox::Stop;

use self::instance::Instance;
use crate::Wish;
use crate::broker::Session;
use crate::threads::locked;

pub(crate) fn wish(service: &Service) -> Wish {
    let mut description = "these commands run as you, outside the sandbox, for steps and checks".to_string();
    for (key, code) in
        [("start", Some(&service.start)), ("ready", service.ready.as_ref()), ("stop", service.stop.as_ref())]
    {
        description.extend(code.map(|code| format!("\n  {key}: {}", code.replace('\n', "\n    "))));
    }
    for (path, text) in &service.files {
        description += &format!("\n  with the file {path}, SHA-256 {}", Digest::of(text).as_str());
    }
    Wish { name: format!("service:{}", service.name), description }
}

/// One confined process's claim to a fresh instance of a service.
pub(crate) struct Booking {
    pub(crate) service: Service,
    env: BTreeMap<String, String>,
    instance: Mutex<Option<Instance>>,
    cancelled: Stop,
    closed: Stop,
}

impl Booking {
    /// The host's port behind each of the service's. The first call starts it; a failure ends the session.
    pub(crate) fn open(&self, session: &Session) -> Option<Vec<u16>> {
        let mut instance = locked(&self.instance);
        let is_over = || self.cancelled.is_raised() || self.closed.is_raised();
        if instance.is_none() && !is_over() && session.fault().is_none() {
            match Instance::start(&self.service, &self.env, &is_over) {
                Ok(started) => *instance = Some(started),
                Err(_) if is_over() => {}
                Err(error) => {
                    let message = format!("service `{}` did not start: {error:#}", self.service.name);
                    let message = session.broker.secrets.mask_text(&message);
                    session.end_with(Failure::new(Cause::Setup, message));
                }
            }
        }
        instance.as_ref().map(Instance::ports)
    }
}

/// Dropping it stops the services, and waits until they are gone.
pub(crate) struct Bookings(pub(crate) Vec<Arc<Booking>>);

impl Bookings {
    pub(crate) fn new(services: &[Service], env: &BTreeMap<String, String>, stop: &Stop) -> Result<Self> {
        let book = |service: &Service| {
            if service.ports.contains(&crate::broker::PORT) {
                bail!(
                    "service `{}` names port {}, which is Wavelock's own",
                    service.name,
                    crate::broker::PORT
                );
            }
            let (service, env, cancelled) = (service.clone(), env.clone(), stop.clone());
            Ok(Arc::new(Booking {
                service,
                env,
                instance: Mutex::default(),
                cancelled,
                closed: Stop::new()?,
            }))
        };
        services.iter().map(book).collect::<Result<_>>().map(Self)
    }

    /// Starts all that are not lazy, side by side, so that no client's time runs out while it waits.
    pub(crate) fn open(&self, session: &Session) {
        std::thread::scope(|scope| {
            for booking in self.0.iter().filter(|booking| !booking.service.is_lazy) {
                scope.spawn(|| booking.open(session));
            }
        });
    }
}

impl Drop for Bookings {
    fn drop(&mut self) {
        for booking in &self.0 {
            booking.closed.raise();
            locked(&booking.instance).take();
        }
    }
}
