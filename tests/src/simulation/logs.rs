//! Hands every log line to the run on whose thread it was written.

use std::cell::RefCell;
use std::fmt::Write;
use std::sync::{Arc, Once};

use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::Rig;

thread_local! {
    static LISTENER: RefCell<Option<Arc<Rig>>> = const { RefCell::new(None) };
}

/// Ends the listening when it is dropped.
pub(super) struct Listening;

impl Drop for Listening {
    fn drop(&mut self) {
        LISTENER.set(None);
    }
}

/// Has `rig` hear what this thread logs, at any level.
pub(super) fn listen(rig: &Arc<Rig>) -> Listening {
    static SUBSCRIBED: Once = Once::new();
    SUBSCRIBED.call_once(|| tracing_subscriber::registry().with(Relay).init());
    LISTENER.set(Some(rig.clone()));
    Listening
}

struct Relay;

impl<S: Subscriber> Layer<S> for Relay {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        relay("span", |visitor| span.record(visitor));
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        relay("log", |visitor| event.record(visitor));
    }
}

fn relay(sort: &str, record: impl FnOnce(&mut dyn tracing::field::Visit)) {
    let mut line = String::new();
    record(&mut |field: &Field, value: &dyn std::fmt::Debug| _ = write!(line, "{field}={value:?} "));
    LISTENER.with_borrow(|rig| rig.iter().for_each(|rig| rig.publish(sort, &line)));
}
