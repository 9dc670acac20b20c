//! The bridge, against a small API on loopback.

mod api;
mod calls;
mod files;
mod rig;
