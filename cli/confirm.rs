//! Asking a person before something that has real effects.

use anyhow::{Context, Result, ensure};
use std::io::IsTerminal;

/// Fails unless the person at the terminal says yes.
pub(crate) fn confirm(question: &str) -> Result<()> {
    let input = std::io::stdin();
    ensure!(input.is_terminal(), "nothing was sent: there is no terminal to ask on, so agree with --yes");
    crate::output::note(&format!("{question} [y/N] "));
    let mut answer = String::new();
    input.read_line(&mut answer).context("cannot read the answer")?;
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was sent");
    Ok(())
}
