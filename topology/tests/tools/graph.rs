//! Pictures of definitions.

use crate::{EVERY_KEY, ORDER, read};
use roxmltree::{Document, Node};

const HOSTILE: &str = r#"</text><script>&"]) --> x `*a*` %%{init}%% $$ #35; 注文"#;

#[test]
fn the_picture_in_the_docs_is_of_todays_order_saga() {
    assert!(
        read(ORDER).to_svg() == include_str!("../../../docs/order.svg"),
        "run: cargo run -- graph topology/sagas/order.toml --format svg > docs/order.svg"
    );
}

#[test]
fn a_flowchart_leads_each_failure_through_the_undos_that_it_needs() {
    let chart = read(EVERY_KEY).to_mermaid();
    let arrows: Vec<_> = chart.lines().filter(|line| line.contains("->")).map(str::trim).collect();
    let expected = [
        r#"start --> stage0"#,
        r#"stage0 -.->|"Declined<br>not done in 2d"| turned_back"#,
        r#"stage0 -->|"Approved"| stage1"#,
        r#"stage1 -.->|"not done in 90s<br>CodeWrong × 3"| turned_back"#,
        r#"stage1 -->|"CodeRight"| stage2"#,
        r#"stage2 -.->|"FlightFull<br>HotelFull<br>no answer in 30s"| undo2"#,
        r#"undo2 -.-> turned_back"#,
        r#"stage2 -->|"FlightBooked and RoomBooked"| stage3"#,
        r#"stage3 -.->|"NotPaid<br>PaymentStopped"| undo2"#,
        r#"stage3 -->|"Paid<br>point of no return"| stage4"#,
        r#"stage4 -->|"TicketsSent"| completed"#,
    ];
    assert_eq!(arrows, expected);
}

#[test]
fn a_page_can_find_each_step_undo_and_ending_in_the_svg() {
    let svg = read(ORDER).to_svg();
    let document = Document::parse(&svg).unwrap();
    let marks = document.descendants().filter_map(|node| {
        Some((node.attribute("class")?, node.attribute("data-step").or(node.attribute("data-state"))?))
    });
    let expected = [
        ("ending compensated", "REJECTED"),
        ("ending compensated", "CANCELLED"),
        ("undo", "reserve"),
        ("step", "reserve"),
        ("step pivot", "charge"),
        ("ending completed", "CONFIRMED"),
        ("ending abandoned", "ABANDONED"),
    ];
    assert_eq!(marks.collect::<Vec<_>>(), expected);
}

#[test]
fn no_box_overlaps_another_or_leaves_the_picture_however_long_a_name_is() {
    let number = |node: Node<'_, '_>, name| node.attribute(name).unwrap().parse::<i32>().unwrap();
    let names = ["Approved", "DECLINED", "BookFlight", "CancelRoom", "HotelFull", "book", "BOOKED", "LOST"];
    for name in names {
        let svg =
            read(&EVERY_KEY.replace(&format!("\"{name}\""), &format!("{:?}", "W".repeat(200)))).to_svg();
        let document = Document::parse(&svg).unwrap();
        let cards =
            document.descendants().filter(|node| node.attributes().any(|it| it.name().starts_with("data-")));
        let boxes: Vec<_> = cards
            .map(|card| {
                ["x", "y", "width", "height"].map(|it| number(card.first_element_child().unwrap(), it))
            })
            .map(|[x, y, width, height]| (x..x + width, y..y + height))
            .collect();
        assert_eq!(boxes.len(), 13);
        let [width, height] = ["width", "height"].map(|it| number(document.root_element(), it));
        for (index, (across, down)) in boxes.iter().enumerate() {
            assert!(across.start > 0 && down.start > 0 && across.end < width && down.end < height, "{name}");
            let meets = |one: &std::ops::Range<i32>, other: &std::ops::Range<i32>| {
                one.start < other.end && other.start < one.end
            };
            assert!(!boxes[..index].iter().any(|(x, y)| meets(across, x) && meets(down, y)), "{name}");
        }
    }
}

fn with_hostile_names() -> sagastream_topology::Definition {
    let names = ["BOOKED", "book", "FlightFull", "Approved", "CancelRoom"];
    read(&names.iter().fold(EVERY_KEY.into(), |text: String, name| {
        text.replace(&format!("\"{name}\""), &format!("'{HOSTILE}'"))
    }))
}

#[test]
fn users_text_stays_text_in_an_svg() {
    let (plain, hostile) = (read(EVERY_KEY).to_svg(), with_hostile_names().to_svg());
    let (plain, hostile) = (Document::parse(&plain).unwrap(), Document::parse(&hostile).unwrap());
    assert_eq!(hostile.descendants().count(), plain.descendants().count());
    assert!(hostile.descendants().any(|node| node.text() == Some(HOSTILE)));
    assert!(hostile.descendants().any(|node| node.attribute("data-state") == Some(HOSTILE)));
}

#[test]
fn users_text_stays_text_in_a_flowchart() {
    let syntax = |chart: String| chart.replace(|c| !"\"<>[]|`*%${}&\n".contains(c), "");
    let chart = with_hostile_names().to_mermaid();
    assert!(chart.contains("#60;script#62;") && chart.contains("#35;35#59; 注文"), "{chart}");
    assert_eq!(syntax(chart), syntax(read(EVERY_KEY).to_mermaid()));
}
