//! Lengths of time, as a definition writes them.

use std::time::Duration;

/// In milliseconds, the longest first.
const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// A whole number and one of the units `ms`, `s`, `m`, `h` and `d`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let (_, unit_ms) = UNITS.into_iter().find(|&(name, _)| name == unit.trim_start())?;
    Some(Duration::from_millis(number.parse::<u64>().ok()?.saturating_mul(unit_ms)))
}

/// In the longest unit that gives a whole number. Less than a millisecond is dropped.
pub(crate) fn duration_text(duration: Duration) -> String {
    let ms = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
    let fitting = UNITS.into_iter().find(|&(_, unit_ms)| ms.is_multiple_of(unit_ms));
    let (unit, unit_ms) = fitting.expect("a millisecond fits");
    format!("{}{unit}", ms / unit_ms)
}
