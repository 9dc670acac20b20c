//! What the HTTP API takes and gives. `openapi.json` describes the same shapes.

mod answers;
pub(crate) mod filter;
mod requests;

pub use answers::*;
pub use filter::SagaFilter;
pub use requests::*;
