//! The stream runtime: tasks, transactions, store, changelog and timers.
