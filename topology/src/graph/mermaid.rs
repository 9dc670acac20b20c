//! A diagram as a Mermaid flowchart. Nodes have ids of our own, so users' text is only ever in a label.

use super::diagram::{Card, Diagram, Role, Stage};

/// Outlines only, so that the viewer's theme keeps the text readable.
const CLASSES: [&str; 5] = [
    "classDef pivot stroke:#8250df,stroke-width:3px",
    "classDef wait stroke-dasharray:6 4",
    "classDef undo stroke:#d4760a,stroke-width:2px",
    "classDef completed stroke:#2da44e,stroke-width:2px",
    "classDef abandoned stroke:#8c959f,stroke-dasharray:6 4",
];

pub(super) fn draw(diagram: &Diagram) -> String {
    let mut lines = vec![node("start", &diagram.start)];
    let mut onward = "start -->".to_owned();
    // Where a saga that turns back goes next.
    let mut back = "turned_back".to_owned();
    lines.extend(nodes(
        &back,
        (diagram.turned_back.len() > 1).then_some("turned back"),
        &diagram.turned_back,
    ));
    for (index, stage) in diagram.stages.iter().enumerate() {
        let (id, undo_id) = (format!("stage{index}"), format!("undo{index}"));
        lines.extend(nodes(&id, stage.group.as_deref(), &stage.steps));
        lines.push(format!("{onward} {id}"));
        lines.extend(setback(&id, &stage.setbacks_past_undo, &back));
        if !stage.undos.is_empty() {
            lines.extend(nodes(&undo_id, stage.group.as_deref(), &stage.undos));
            lines.extend(setback(&id, &stage.setbacks_into_undo, &undo_id));
            lines.push(format!("{undo_id} -.-> {back}"));
            back = undo_id;
        }
        onward = success(&id, stage);
    }
    lines.push(node("completed", &diagram.completed));
    lines.push(format!("{onward} completed"));
    lines.push(node("abandoned", &diagram.abandoned));
    lines.extend(CLASSES.map(String::from));
    lines.iter().fold("flowchart TD\n".into(), |text, line| text + "    " + line + "\n")
}

fn success(id: &str, stage: &Stage) -> String {
    let warning = if stage.is_last_chance { "<br>point of no return" } else { "" };
    format!("{id} -->|\"{}{warning}\"|", escape(&stage.success))
}

fn setback(from: &str, labels: &[String], to: &str) -> Option<String> {
    (!labels.is_empty()).then(|| format!("{from} -.->|\"{}\"| {to}", rows(labels)))
}

fn nodes(id: &str, group: Option<&str>, cards: &[Card]) -> Vec<String> {
    let Some(group) = group else { return cards.iter().map(|card| node(id, card)).collect() };
    let members =
        cards.iter().enumerate().map(|(at, card)| format!("    {}", node(&format!("{id}_{at}"), card)));
    [format!("subgraph {id}[\"{}\"]", escape(group))]
        .into_iter()
        .chain(members)
        .chain(["end".into()])
        .collect()
}

fn node(id: &str, card: &Card) -> String {
    let tags = if card.tags.is_empty() { String::new() } else { format!(" ({})", card.tags) };
    let title = card.title.clone() + &tags;
    let label = rows([&title].into_iter().chain(&card.lines).chain(&card.notes));
    match card.role {
        Role::Start => format!("{id}([\"{label}\"])"),
        Role::Step => format!("{id}[\"{label}\"]"),
        Role::Wait => format!("{id}[\"{label}\"]:::wait"),
        Role::Pivot => format!("{id}[\"{label}\"]:::pivot"),
        Role::Undo => format!("{id}[\"{label}\"]:::undo"),
        Role::Completed => format!("{id}([\"{label}\"]):::completed"),
        Role::Compensated => format!("{id}([\"{label}\"]):::undo"),
        Role::Abandoned => format!("{id}([\"{label}\"]):::abandoned"),
    }
}

fn rows<'a>(lines: impl IntoIterator<Item = &'a String>) -> String {
    lines.into_iter().map(|line| escape(line)).collect::<Vec<_>>().join("<br>")
}

/// Mermaid reads HTML, Markdown, formulas, icons and directives inside a label. So all punctuation but the
/// most harmless is written as a character code.
fn escape(text: &str) -> String {
    let plain = |at: usize, c: char| {
        let neighbours = || text[..at].chars().next_back().into_iter().chain(text[at + 1..].chars().next());
        match c {
            ',' | '(' | ')' => true,
            '_' | '-' | '.' => neighbours().filter(|other| other.is_alphanumeric()).count() == 2,
            ':' => text[at + 1..].starts_with(' '),
            _ => !c.is_ascii_punctuation(),
        }
    };
    let written = |(at, c)| if plain(at, c) { String::from(c) } else { format!("#{};", u32::from(c)) };
    text.char_indices().map(written).collect()
}
