//! The top-level help, with the verbs under headings.

use clap::Command;
use std::fmt::Write;

/// Each heading, with the first of its verbs in the order of their declaration.
const HEADINGS: [(&str, &str); 5] = [
    ("init", "Write a saga"),
    ("demo", "Run"),
    ("status", "Look"),
    ("start", "Act"),
    ("completions", "Other"),
];

pub(crate) fn with_headings(command: Command) -> Command {
    let (header, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let width = command.get_subcommands().map(|verb| verb.get_name().len()).max().unwrap_or_default();
    let mut verbs = String::new();
    for verb in command.get_subcommands() {
        let (name, about) = (verb.get_name(), verb.get_about().unwrap_or_default());
        if let Some((_, heading)) = HEADINGS.iter().find(|(first, _)| *first == name) {
            let _ = writeln!(verbs, "\n{header}{heading}:{header:#}");
        }
        let _ = writeln!(verbs, "  {literal}{name:width$}{literal:#}  {about}");
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{verbs}\n{header}Options:{header:#}\n{{options}}{{after-help}}"
    ))
}
