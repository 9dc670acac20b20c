//! What the command says about itself.

use crate::Folder;

fn listed(help: &str) -> Vec<String> {
    let lines = help.lines().take_while(|line| *line != "Options:").filter(|line| line.starts_with("  "));
    lines.filter_map(|line| line.split_whitespace().next()).map(Into::into).collect()
}

#[test]
fn every_verbs_help_has_an_example_of_it() {
    let folder = Folder::new();
    let overview = folder.run("--help").unwrap();
    assert!(overview.contains("\nExample"));
    let mut verbs = listed(&overview);
    assert!(verbs.contains(&"run".into()) && verbs.contains(&"completions".into()), "{overview}");
    let inner = listed(&folder.run("dead-letters --help").unwrap());
    assert_eq!(inner, ["list", "show", "replay", "discard"]);
    verbs.extend(inner.iter().map(|verb| format!("dead-letters {verb}")));
    for verb in verbs {
        let help = folder.run(&format!("{verb} --help")).unwrap();
        let (_, examples) = help.split_once("\nExample").unwrap_or_default();
        assert!(examples.contains(&format!("sagastream {verb}")), "{help}");
    }
}

#[test]
fn schema_prints_the_schema_that_is_checked_in() {
    assert_eq!(Folder::new().run("schema").unwrap(), include_str!("../../topology/saga.schema.json"));
}

#[test]
fn completions_know_the_verbs_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Folder::new().run(&format!("completions {shell}")).unwrap();
        assert!(script.contains("dead-letters") && script.contains("older-than"), "{shell}");
    }
}
