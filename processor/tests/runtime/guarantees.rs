//! The page of guarantees cites real tests.

use anyhow::Result;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const PAGE: &str = include_str!("../../../docs/guarantees.md");

/// Adds the name of every test in a folder's sources.
fn find_tests(folder: &Path, names: &mut BTreeSet<String>) -> Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() && name != "target" && !name.starts_with('.') {
            find_tests(&entry.path(), names)?;
        } else if name.ends_with(".rs") {
            let source = fs::read_to_string(entry.path())?.replace("#[tokio::test", "#[test");
            let tests = source.split("#[test").skip(1);
            names.extend(tests.filter_map(|test| Some(test.split_once("fn ")?.1.split_once('(')?.0.into())));
        }
    }
    Ok(())
}

#[test]
fn every_guarantee_names_tests_that_exist() -> Result<()> {
    let mut tests = BTreeSet::new();
    find_tests(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), &mut tests)?;
    let tables = PAGE.split("| Guarantee | Tests | Assumes |\n|---|---|---|\n").skip(1);
    let rows: Vec<_> = tables.flat_map(|table| table.lines().take_while(|line| !line.is_empty())).collect();
    assert!(!rows.is_empty(), "the page has no table of guarantees");
    for row in rows {
        for name in row.split('|').nth(2).unwrap_or_default().split(',') {
            assert!(tests.contains(name.trim().trim_matches('`')), "there is no test {name}");
        }
    }
    Ok(())
}
