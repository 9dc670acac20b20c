//! What goes wrong with a call: by the switches, or by the card.

use crate::http::{Answer, Problem};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MAX_DELAY_MS: u64 = 600_000;

/// Longer than a client waits.
const SLOW_CARD_DELAY_MS: u64 = 60_000;

/// The body of `PUT /faults`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub(super) struct Faults {
    /// Every call is refused with 503.
    pub(super) down: bool,
    /// Every call waits this long before it is acted on.
    delay_ms: u64,
    pub(super) decline: bool,
    /// The charge or hold is made, and its call times out.
    pub(super) time_out: bool,
    /// The call times out, and the charge can be neither seen nor voided until it is captured.
    pub(super) capture_late: bool,
}

impl Faults {
    pub(super) fn check(self) -> Answer<()> {
        let why = || Problem::bad_request(format!("`delayMs` must be 0 to {MAX_DELAY_MS}"));
        (self.delay_ms <= MAX_DELAY_MS).then_some(()).ok_or_else(why)
    }

    pub(super) fn delay(self) -> Duration {
        Duration::from_millis(self.delay_ms)
    }

    /// With what the start of a card's token asks for.
    pub(super) fn with_card(self, card: &str, is_capture: bool) -> Self {
        Self {
            down: self.down,
            delay_ms: if card.starts_with("tok_slow") { SLOW_CARD_DELAY_MS } else { self.delay_ms },
            decline: self.decline
                || card.starts_with("tok_declined")
                || (is_capture && card.starts_with("tok_no_capture")),
            time_out: self.time_out || card.starts_with("tok_timeout"),
            capture_late: self.capture_late || card.starts_with("tok_late"),
        }
    }
}
