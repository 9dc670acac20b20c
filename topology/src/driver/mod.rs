//! The test driver: the real machine with no broker, and a clock that the test moves.

mod conversation;
mod expectations;
mod message;
mod world;

pub use conversation::Conversation;
pub use message::Message;

use crate::{Definition, Machine, Saga, Tally};
use sagastream_proto::Timestamp;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;
use world::World;

/// Runs sagas in a test, which plays the application, the participants and the operators.
///
/// Its sagas share a clock, and the bound on commands that await each participant. A method that cannot do
/// what it is told panics, and shows what the saga has done so far.
///
/// ```
/// use sagastream_topology::{Definition, Driver, Status};
///
/// let definition = Definition::from_toml("order.toml", include_str!("../../sagas/order.toml"))?;
/// let order = Driver::new(definition).start("order-1", r#"{"order": {}, "stock": {}, "payment": {}}"#);
/// order.sends(&["ReserveStock"]);
/// order.reply("StockRejected").sends(&["OrderRejected"]).is(Status::Compensated, "REJECTED");
/// # Ok::<(), sagastream_topology::DefinitionError>(())
/// ```
#[derive(Clone)]
pub struct Driver {
    world: Rc<RefCell<World>>,
}

impl Driver {
    /// The application that [`Driver::new`] runs.
    pub const APP: &str = "test";

    #[track_caller]
    pub fn new(definition: Definition) -> Self {
        Self::with_definitions(Self::APP, vec![definition])
    }

    /// As `sagastream run FILE... --app APP`. A start names the first definition, unless the test changes it.
    #[track_caller]
    pub fn with_definitions(app: &str, definitions: Vec<Definition>) -> Self {
        Self { world: Rc::new(RefCell::new(World::new(app, machine(app, definitions)))) }
    }

    /// A conversation with the saga of this id, which need not have started.
    pub fn saga(&self, saga_id: &str) -> Conversation {
        Conversation::new(self.clone(), saga_id)
    }

    /// Starts a saga with a JSON payload.
    #[track_caller]
    pub fn start(&self, saga_id: &str, payload: &str) -> Conversation {
        let saga = self.saga(saga_id);
        saga.start(payload);
        saga
    }

    /// It begins at 2027-01-02T10:00:00Z.
    pub fn now(&self) -> Timestamp {
        self.world.borrow().now
    }

    /// Lets time pass, and fires each saga's deadlines as they come.
    pub fn wait(&self, time: Duration) -> &Self {
        self.world.borrow_mut().wait(time);
        self
    }

    /// Lets time pass with no processor. It then comes back, knowing only its stored sagas.
    pub fn away(&self, time: Duration) -> &Self {
        self.world.borrow_mut().away(time);
        self
    }

    /// Restarts the processor with these definitions. The versions that it had before stay stored.
    #[track_caller]
    pub fn deploy(&self, definitions: Vec<Definition>) -> &Self {
        let app = self.world.borrow().app.clone();
        self.world.borrow_mut().deploy(&machine(&app, definitions));
        self.away(Duration::ZERO)
    }

    /// What all sagas have sent since this was last called, in order: for a test that plays a participant
    /// in a loop. It doesn't affect [`Conversation::sends`].
    pub fn take_sent(&self) -> Vec<Message> {
        self.world.borrow_mut().take_sent()
    }

    /// How often this has happened, to any saga.
    pub fn count(&self, tally: Tally) -> usize {
        self.world.borrow().log.tallies[tally as usize]
    }

    /// Shows `observer` each saga after each change, as the processor would store it.
    pub fn observe(&self, observer: impl Fn(&Saga) + 'static) -> &Self {
        self.world.borrow_mut().observers.push(Box::new(observer));
        self
    }
}

#[track_caller]
fn machine(app: &str, definitions: Vec<Definition>) -> Machine {
    match Machine::new(app, definitions) {
        Ok(machine) => machine,
        Err(error) => panic!("{error}"),
    }
}
