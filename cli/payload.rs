//! A JSON payload, as it is typed, saved in a file or piped.

use crate::exit::Exit;
use anyhow::{Context, Result, bail, ensure};
use sagastream_topology::MAX_PAYLOAD_BYTES;
use serde_json::value::RawValue;
use std::fs::File;
use std::io::Read;
use std::path::Path;

#[derive(clap::Args)]
pub(crate) struct Payload {
    /// The JSON itself, @FILE to read it from a file, or - to read it from standard input
    #[arg(long, value_name = "JSON")]
    payload: Option<String>,
}

impl Payload {
    /// It stays text, so numbers keep their digits.
    pub(crate) fn read(&self) -> Result<Option<Box<RawValue>>> {
        let read = self.payload.as_deref().map(read).transpose();
        Ok(read.map_err(|error| Exit::Usage.because(format!("--payload is not usable: {error:#}")))?)
    }
}

fn read(argument: &str) -> Result<Box<RawValue>> {
    let bytes = match (argument, argument.strip_prefix('@')) {
        ("-" | "@-", _) => read_bounded(std::io::stdin()).context("cannot read standard input")?,
        (_, Some(path)) => {
            File::open(path).and_then(read_bounded).with_context(|| format!("cannot read {path}"))?
        }
        _ => argument.into(),
    };
    ensure!(
        bytes.len() <= MAX_PAYLOAD_BYTES,
        "it is over the limit of {MAX_PAYLOAD_BYTES} bytes: store large data elsewhere and send a reference to it"
    );
    let text = String::from_utf8(bytes).ok().context("it is not UTF-8: save it in that encoding")?;
    // So that one file is one input, whichever editor saved it last.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    ensure!(!text.trim().is_empty(), "it is empty");
    match serde_json::from_str(&text) {
        Ok(json) => Ok(json),
        Err(_) if Path::new(argument).is_file() => {
            bail!("it is not JSON. To read that file, write @{argument}")
        }
        Err(error) => bail!("it is not JSON: {error}"),
    }
}

fn read_bounded(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_PAYLOAD_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
