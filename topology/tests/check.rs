//! The checker on the examples, on definitions with a fault, and on generated ones.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sagastream_topology::{Definition, Report, Unsafe, check};
use std::fmt::Write;

/// What a generated step is made of.
#[derive(Clone, Copy, Debug)]
struct Step {
    kind: &'static str,
    on_timeout: &'static str,
    has_undo: bool,
    has_block: bool,
    /// More keys, as they stand in the file. `#` is the step's number.
    extra: &'static str,
}

const UNDOABLE: Step =
    Step { kind: "compensatable", on_timeout: "undo", has_undo: true, has_block: false, extra: "" };
const PIVOT: Step = Step { kind: "pivot", on_timeout: "retry", has_undo: false, ..UNDOABLE };
const GROUPED: Step = Step { extra: "group = 'g'", ..UNDOABLE };

fn definition(steps: &[Step]) -> Option<Definition> {
    let mut text = String::from("saga = 'made'\n");
    for (n, Step { kind, on_timeout, has_undo, has_block, extra }) in steps.iter().enumerate() {
        let undo = if *has_undo { "undo = { send = 'Undo#', success = 'Undone#' }" } else { "" };
        let block = if *has_block { "block = { send = 'Block#', success = 'Blocked#' }" } else { "" };
        let step = format!(
            "[[step]]\nname = 's#'\nparticipant = 'p#'\nkind = '{kind}'\non_timeout = '{on_timeout}'\n\
             do = {{ send = 'Do#', success = 'Done#', refusal = 'Refused#' }}\n{undo}\n{block}\n{extra}"
        );
        writeln!(text, "{}", step.replace('#', &n.to_string())).unwrap();
    }
    text += "[outcome]\ntopic = 'ends'\ncompleted = { state = 'A', event = 'A' }\ncompensated = { state = 'B', event = 'B' }";
    Definition::from_toml("made.toml", &text).ok()
}

fn checked(steps: &[Step]) -> Result<Report, Unsafe> {
    check(&definition(steps).expect("it is well-formed"))
}

#[test]
fn every_example_is_safe_in_all_of_its_runs() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sagas")).unwrap();
    let texts: Vec<_> = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(texts.len() >= 3);
    for text in texts {
        let report = check(&Definition::from_toml("example", &text).unwrap())
            .unwrap_or_else(|story| panic!("{story}"));
        assert!(report.is_exhaustive(), "{report}");
    }
}

#[test]
fn a_pivot_that_is_given_up_on_timeout_gets_the_shortest_story_and_a_remedy() {
    let story = checked(&[Step { on_timeout: "undo", ..PIVOT }]).unwrap_err();
    let expected = "\
The saga `made` can end compensated with the effect of step `s0` standing.

  1. The saga starts. It sends Do0 to p0.
  2. p0 gets Do0, applies it, and answers Done0.
  3. Step `s0` hears nothing in time. The saga ends as compensated.

Remedy: a timeout doesn't mean that Do0 failed. In step `s0`, set on_timeout = \"ask\" and add a `block`, \
or set on_timeout = \"retry\", or add an `undo`.";
    assert_eq!(story.to_string(), expected);
}

#[test]
fn each_remedy_for_such_a_pivot_makes_it_safe() {
    let asks = Step { on_timeout: "ask", has_block: true, ..PIVOT };
    for pivot in [asks, PIVOT, Step { on_timeout: "undo", has_undo: true, ..PIVOT }] {
        assert!(checked(&[UNDOABLE, pivot]).unwrap().is_exhaustive());
    }
}

#[test]
fn a_step_with_no_undo_is_found_wherever_it_is() {
    let bare = |extra| Step { on_timeout: "retry", has_undo: false, extra, ..UNDOABLE };
    let cases: [(&[Step], &str); 4] = [
        (&[bare(""), PIVOT], "s0"),
        (&[UNDOABLE, bare("optional = true\ninput = 'part'"), PIVOT], "s1"),
        (&[GROUPED, bare(GROUPED.extra)], "s1"),
        // Only a cancel can show this one.
        (&[bare("")], "s0"),
    ];
    for (steps, culprit) in cases {
        let story = checked(steps).unwrap_err();
        assert!(story.problem.contains(&format!("step `{culprit}` standing")), "{story}");
        assert!(story.remedy.starts_with(&format!("give step `{culprit}` an `undo`")), "{story}");
    }
}

#[test]
fn a_fault_in_the_last_of_32_steps_is_found() {
    let mut steps = [UNDOABLE; 32];
    steps[31].has_undo = false;
    let story = checked(&steps).unwrap_err();
    assert!(story.problem.contains("step `s31` standing"), "{story}");
}

#[test]
fn a_group_too_wide_to_explore_whole_is_never_passed_in_silence() {
    let report = checked(&[GROUPED; 12]).unwrap();
    assert!(!report.is_exhaustive());
    assert!(report.to_string().contains("Not covered: runs with more troubles"), "{report}");
}

fn any_step() -> impl Strategy<Value = Step> {
    let kinds = select(&["compensatable", "compensatable", "read-only", "pivot", "retriable"][..]);
    let extras = &[
        "",
        "attempts = 1",
        GROUPED.extra,
        GROUPED.extra,
        "optional = true\ninput = 'part#'",
        "wait = { event = 'Yes#', refusal = 'No#', timeout = '1m' }",
        "wait = { event = 'Yes#', tries = 3, timeout = '1m' }",
        "results = ['s0']",
    ][..];
    let parts = (
        kinds,
        select(&["undo", "ask", "retry"][..]),
        prop::bool::weighted(0.75),
        any::<bool>(),
        select(extras),
    );
    parts.prop_map(|(kind, on_timeout, has_undo, has_block, extra)| Step {
        kind,
        on_timeout: if kind == "retriable" { "retry" } else { on_timeout },
        has_undo: has_undo && matches!(kind, "compensatable" | "pivot"),
        has_block: has_block || on_timeout == "ask",
        extra,
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_definition_is_unsafe_just_when_it_can_give_up_an_effect_that_has_no_undo(
        steps in prop::collection::vec(any_step(), 1..=3).prop_filter("well-formed", |steps| definition(steps).is_some()),
    ) {
        let is_left = |step: &Step| match step.kind {
            "compensatable" => !step.has_undo,
            "pivot" => !step.has_undo && step.on_timeout == "undo",
            _ => false,
        };
        match checked(&steps) {
            Ok(report) => prop_assert!(!steps.iter().any(is_left), "{report}"),
            Err(story) => {
                let is_named = |n| story.remedy.contains(&format!("step `s{n}`"));
                prop_assert!(steps.iter().enumerate().any(|(n, step)| is_left(step) && is_named(n)), "{story}");
            }
        }
    }
}
