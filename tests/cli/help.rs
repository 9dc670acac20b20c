//! What the command says about itself.

use crate::Folder;

#[test]
fn every_verbs_help_has_an_example_of_it() {
    let folder = Folder::new();
    let overview = folder.run("--help").unwrap();
    assert!(overview.contains("\nExample"));
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let verbs: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(verbs.contains(&"run"), "{overview}");
    for verb in verbs.into_iter().filter(|&verb| verb != "help") {
        let help = folder.run(&format!("{verb} --help")).unwrap();
        let (_, examples) = help.split_once("\nExample").unwrap_or_default();
        assert!(examples.contains(&format!("sagastream {verb}")), "{help}");
    }
}

#[test]
fn schema_prints_the_schema_that_is_checked_in() {
    assert_eq!(Folder::new().run("schema").unwrap(), include_str!("../../topology/saga.schema.json"));
}
