//! `sagastream schema`: the format of a saga file, for editors.

use crate::output;
use sagastream_topology::JSON_SCHEMA;

/// Print the JSON Schema of a saga file, for an editor's completion and hints
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  sagastream schema > saga.schema.json

Then, for Taplo or Even Better TOML, begin the saga file with the line
  #:schema ./saga.schema.json")]
pub(crate) struct Args {}

pub(crate) fn run(Args {}: Args) -> anyhow::Result<()> {
    output::print(JSON_SCHEMA)
}
