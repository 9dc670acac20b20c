//! Saga files as people save them, read through `sagastream graph`.

use crate::Folder;

const ORDER: &str = include_str!("../../topology/sagas/order.toml");

fn graph(content: impl AsRef<[u8]>) -> Result<String, String> {
    Folder::new().write("order.toml", content).run("graph order.toml")
}

#[test]
fn graph_draws_mermaid_unless_svg_is_asked_for() {
    assert!(graph(ORDER).unwrap().starts_with("flowchart TD\n"));
    let svg = Folder::new().write("order.toml", ORDER).run("graph order.toml --format svg").unwrap();
    assert_eq!(svg, include_str!("../../docs/order.svg"));
}

#[test]
fn a_bom_crlf_or_odd_spacing_reads_the_same() {
    let variants = [
        format!("\u{feff}{ORDER}"),
        ORDER.replace('\n', "\r\n"),
        ORDER.replace(' ', "\u{a0}"),
        ORDER.replace(" = ", "\t=  ").replace('\n', " \t\n\n    "),
        ORDER.replace(" = ", "=").replace("10s", " 10 s").trim_end().to_owned(),
    ];
    let expected = graph(ORDER).unwrap();
    for variant in variants {
        assert_eq!(graph(&variant).as_ref(), Ok(&expected), "{variant:?}");
    }
}

#[test]
fn a_misspelt_key_gets_its_line_and_the_right_spelling() {
    let misspelt = ORDER.replacen("participant", "participent", 1);
    let expected = "error: order.toml:7: unknown key `participent`; did you mean `participant`?\n";
    assert_eq!(graph(&misspelt).unwrap_err(), expected);
    assert_eq!(graph(format!("\u{feff}{}", misspelt.replace('\n', "\r\n"))).unwrap_err(), expected);
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    let missing = Folder::new().run("graph order.toml").unwrap_err();
    assert!(missing.starts_with("error: cannot read order.toml: No such file"), "{missing}");
    let latin = graph(b"# caf\xe9").unwrap_err();
    assert!(latin.contains("order.toml") && latin.contains("UTF-8"), "{latin}");
}

#[test]
fn a_space_inside_quotes_is_kept_as_it_is() {
    let chart = graph(ORDER.replace("PENDING", "a\\\"\u{a0}b'\u{3000}c")).unwrap();
    assert!(chart.contains("a#34;\u{a0}b#39;\u{3000}c"), "{chart}");
}

#[test]
fn what_comes_with_pasted_text_is_named() {
    let fenced = graph(format!("```toml\n{ORDER}```\n")).unwrap_err();
    assert!(fenced.contains("order.toml:1: ") && fenced.contains("code fence"), "{fenced}");
    let curly = graph(ORDER.replace("\"PENDING\"", "“PENDING”")).unwrap_err();
    assert!(curly.contains("order.toml:6: ") && curly.contains("straight quotes"), "{curly}");
}
