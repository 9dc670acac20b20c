//! Places a known workload on the shop and audits its books.
