//! Reading a bridge's file.

use crate::rig::{EXAMPLE, SAGA, read};

fn described(file: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let bridge = read(folder.path(), SAGA, file, "http://127.0.0.1:9000");
    bridge.map(|bridge| bridge.to_string()).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let saved = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    assert_eq!(described(&saved).unwrap(), described(EXAMPLE).unwrap());
}

#[test]
fn a_mistake_is_named_with_its_line_and_its_remedy() {
    for (right, wrong, line, said) in [
        ("reason =", "reasons =", 18, "unknown key `reasons`"),
        ("reason = \"error\"", "state = \"x\"", 18, "`state` means nothing in `do`; remove it"),
        ("reason = \"error\"", "refusal = [409]", 18, "409 cannot be a refusal"),
        ("reason = \"error\"", "refusal = [302]", 18, "302 cannot be a refusal"),
        ("reason = \"error\"", "success = [404]", 18, "404 cannot be a success"),
        ("env.TICKETS_TOKEN", "env.OTHER", 10, "OTHER is not set, or is empty; set it"),
        ("Authorization", "Host", 10, "the bridge sets `host` itself"),
        ("URL}/tickets\"", "URL}${payload.a}\"", 14, "could change this URL's host"),
        ("${env.TICKETS_URL}/tickets\"", "${payload.url}\"", 14, "not an HTTP URL"),
        ("${env.TICKETS_URL}/tickets\"", "http:///${payload.a}\"", 14, "could change this URL's host"),
        ("payload.subject", "paylod.subject", 15, "is no placeholder; use payload.FIELD"),
        ("payload.subject", "results.visit.id", 15, "add \"visit\" to the step's `results`"),
        ("kept.ticket", "kept.id", 29, "name it in the `do`'s `keep`"),
        ("idempotent = true\nkeep", "keep", 12, "add idempotent = true"),
        ("step.ticket.", "step.tiket.", 12, "use one of `ticket`, `visit`"),
        ("step.ticket.undo", "step.ticket.void", 12, "add [step.ticket.undo]"),
        ("\"saga.toml\"", "\"gone.toml\"", 9, "cannot read"),
    ] {
        let error = described(&EXAMPLE.replace(right, wrong)).unwrap_err();
        assert!(error.contains(&format!("bridge.toml:{line}: ")) && error.contains(said), "{wrong}: {error}");
    }
}
