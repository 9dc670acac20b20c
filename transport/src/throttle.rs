//! Keeps an outage to a few log lines, whichever code or library reports it.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

/// How many lines with one message pass before the rest are only counted.
const BURST: u64 = 2;

/// The time until the count is logged. It doubles for as long as the message keeps coming.
const FIRST_PERIOD: Duration = Duration::from_secs(30);
const LONGEST_PERIOD: Duration = Duration::from_secs(300);

/// Further messages pass uncounted.
const MAX_MESSAGES: usize = 256;

const TICK: Duration = Duration::from_secs(5);

/// Passes the first lines of a warning or an error that repeats, whatever its fields, and then says now and then
/// how many it has held back. Where the level `debug` is on, it passes everything.
#[derive(Default)]
pub struct Throttle(Arc<Mutex<Repeats>>);

#[derive(Default)]
struct Repeats {
    by_message: HashMap<String, Repeat>,
    has_reporter: bool,
}

struct Repeat {
    passed: u64,
    held_back: u64,
    last_fields: String,
    period: Duration,
    since: Instant,
}

#[derive(Default)]
struct Line {
    message: String,
    fields: String,
}

impl<S: Subscriber> Layer<S> for Throttle {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let about = event.metadata();
        // Libraries that use the `log` crate pass on a server's warnings as information.
        let is_trouble = *about.level() <= Level::WARN || about.target() == "log";
        if !is_trouble || about.target() == module_path!() || LevelFilter::current() >= LevelFilter::DEBUG {
            return true;
        }
        let mut line = Line::default();
        event.record(&mut line);
        let mut repeats = lock(&self.0);
        if !repeats.has_reporter {
            let shared = Arc::clone(&self.0);
            let reporter = std::thread::Builder::new().name("log-throttle".into());
            repeats.has_reporter = reporter.spawn(move || report(&shared)).is_ok();
        }
        repeats.passes(line, Instant::now())
    }
}

/// Runs until every message has stopped coming.
fn report(shared: &Mutex<Repeats>) {
    let mut goes_on = true;
    while goes_on {
        std::thread::sleep(TICK);
        let mut repeats = lock(shared);
        let due = repeats.take_due(Instant::now());
        goes_on = !repeats.by_message.is_empty();
        repeats.has_reporter = goes_on;
        drop(repeats);
        for (Line { message, fields }, held_back) in due {
            tracing::warn!(held_back, last = fields.trim_start(), "repeated: {message}");
        }
    }
}

fn lock(shared: &Mutex<Repeats>) -> MutexGuard<'_, Repeats> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Repeats {
    fn passes(&mut self, line: Line, now: Instant) -> bool {
        if self.by_message.len() >= MAX_MESSAGES && !self.by_message.contains_key(&line.message) {
            return true;
        }
        let fresh =
            Repeat { passed: 0, held_back: 0, last_fields: String::new(), period: FIRST_PERIOD, since: now };
        let repeat = self.by_message.entry(line.message).or_insert(fresh);
        let passes = repeat.passed < BURST;
        *(if passes { &mut repeat.passed } else { &mut repeat.held_back }) += 1;
        repeat.last_fields = line.fields;
        passes
    }

    /// The last line and the count of each message whose period is over. Forgets one that held nothing back.
    fn take_due(&mut self, now: Instant) -> Vec<(Line, u64)> {
        let mut due = Vec::new();
        self.by_message.retain(|message, repeat| {
            if now < repeat.since + repeat.period {
                return true;
            } else if repeat.held_back == 0 {
                return false;
            }
            let line = Line { message: message.clone(), fields: std::mem::take(&mut repeat.last_fields) };
            due.push((line, std::mem::take(&mut repeat.held_back)));
            (repeat.since, repeat.period) = (now, LONGEST_PERIOD.min(repeat.period * 2));
            true
        });
        due
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Writing to a string cannot fail.
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name if name.starts_with("log.") => Ok(()),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU64, Ordering};
    use tracing_subscriber::prelude::*;

    #[test]
    fn a_ten_minute_outage_is_a_few_lines_that_account_for_every_retry() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let line = || Line { message: "it failed".into(), fields: " error=away".into() };
        let (mut lines, mut accounted) = (0, 0);
        for second in 0..1200 {
            let now = start + Duration::from_secs(second);
            let passed = u64::from(second < 600 && repeats.passes(line(), now));
            let due = repeats.take_due(now);
            lines += passed + due.len() as u64;
            accounted += passed + due.iter().map(|(_, count)| count).sum::<u64>();
        }
        assert_eq!((lines, accounted), (7, 600));
        assert!(repeats.passes(line(), start + Duration::from_secs(1200)), "the next outage is told at once");
    }

    #[test]
    fn only_a_warning_that_repeats_is_held_back() {
        struct Count(Arc<AtomicU64>);
        impl<S: Subscriber> Layer<S> for Count {
            fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
                self.0.fetch_add(1, Ordering::Relaxed);
            }
        }
        let count = Arc::new(AtomicU64::new(0));
        let layers = tracing_subscriber::registry().with(LevelFilter::INFO).with(Throttle::default());
        tracing::subscriber::with_default(layers.with(Count(Arc::clone(&count))), || {
            for attempt in 0..100 {
                tracing::warn!(attempt, "it failed");
                tracing::info!(attempt, "it goes on");
            }
            tracing::warn!("something else failed");
        });
        assert_eq!(count.load(Ordering::Relaxed), BURST + 100 + 1);
    }
}
