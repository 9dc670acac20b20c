//! `sagastream init`.

use crate::Folder;

#[test]
fn the_starter_passes_the_commands_that_init_suggests() {
    let folder = Folder::new();
    let said = folder.run("init").unwrap();
    let suggested: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("  sagastream ")).collect();
    assert_eq!(suggested, ["check saga.toml", "graph saga.toml"]);
    for arguments in suggested {
        folder.run(arguments).unwrap();
    }
}

#[test]
fn init_never_overwrites_a_file() {
    let folder = Folder::new();
    let error = folder.write("mine.toml", "my work").run("init mine.toml").unwrap_err();
    assert!(error.contains("mine.toml already exists"), "{error}");
    assert_eq!(folder.read("mine.toml"), "my work");
}

#[test]
fn init_names_a_file_that_it_cannot_create() {
    let error = Folder::new().run("init nowhere/saga.toml").unwrap_err();
    assert!(error.starts_with("error: cannot create nowhere/saga.toml: "), "{error}");
}
