//! What the tasks' code relies on at its two seams. Each promise is written once, and tested on the in-memory
//! part and on the real one, so the simulation cannot drift from the truth unnoticed.

mod clusters;
mod log;
mod rows;

/// Makes a test `promise::in_memory` and a test `promise::real` of each promise in `suite`.
macro_rules! on_both {
    ($suite:ident, $in_memory:expr, $real:expr, [$($promise:ident),* $(,)?]) => {$(
        mod $promise {
            use super::*;

            #[test]
            fn in_memory() -> anyhow::Result<()> {
                $suite::$promise(&mut $in_memory)
            }

            #[test]
            fn real() -> anyhow::Result<()> {
                $suite::$promise(&mut $real)
            }
        }
    )*};
}

on_both!(
    log,
    clusters::InMemory::new(),
    clusters::Real::new()?,
    [
        a_commit_is_read_in_order_and_its_marker_takes_an_offset,
        reads_stop_at_an_open_transaction_and_skip_it_once_aborted,
        only_a_member_in_the_latest_generation_commits,
        a_new_producer_fences_the_last_under_its_id,
        only_other_instances_transactions_on_the_partition_are_aborted,
        an_offset_out_of_range_is_told_from_the_end,
    ]
);

on_both!(
    rows,
    crate::simulation::disk::Disk::default(),
    crate::store::Rocks::open(tempfile::tempdir()?.path())?,
    [
        the_last_edit_of_a_row_counts,
        a_scan_keeps_to_its_range_in_order_and_can_stop,
        a_bulk_load_replaces_and_deletes_like_a_write,
        a_bulk_load_out_of_order_is_refused,
        a_clearing_deletes_its_ranges_alone,
    ]
);
