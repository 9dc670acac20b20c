//! `sagastream graph`: a picture of a saga.

use crate::{output, saga_file};
use std::path::PathBuf;

/// Draw a saga: its steps, timeouts, undos and endings
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sagastream graph order.toml\n  sagastream graph order.toml --format svg > order.svg"
)]
pub(crate) struct Args {
    /// The saga's definition
    file: PathBuf,
    #[arg(long, value_enum, default_value = "mermaid")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A flowchart for a `mermaid` block in Markdown
    Mermaid,
    /// A self-contained image, light or dark as its viewer prefers
    Svg,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let definition = saga_file::read(&args.file)?;
    output::print(&match args.format {
        Format::Mermaid => definition.to_mermaid(),
        Format::Svg => definition.to_svg(),
    })
}
