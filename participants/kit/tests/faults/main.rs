//! The kit's promises under faults, on real Kafka and Postgres. Each instance of the participant is a
//! process, and each test first shows that its fault comes at the moment that it names.

// Tests start in the order of their names, so the others run during the blackout's minute.
mod blackout;
mod commands;
mod instance;
mod participant;
mod relays;
mod servers;
