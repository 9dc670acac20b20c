//! The shapes of an SVG picture. All text is escaped here.

use super::diagram::{Card, Role};
use unicode_width::UnicodeWidthStr;

pub(super) const LINE_HEIGHT: i32 = 17;
const PADDING: i32 = 12;
/// From the top of a line of text to its baseline.
const ASCENT: i32 = 13;

/// The font is monospaced, so a text's width is known without it: 0.6 em a column, and a little to spare.
pub(super) fn text_width(text: &str) -> i32 {
    text.width() as i32 * 73 / 10
}

#[derive(Clone, Copy)]
pub(super) struct Area {
    pub left: i32,
    pub top: i32,
    pub width: i32,
    pub height: i32,
}

impl Area {
    pub(super) fn around(centre: i32, top: i32, width: i32, height: i32) -> Self {
        Self { left: centre - width / 2, top, width, height }
    }

    pub(super) fn right(self) -> i32 {
        self.left + self.width
    }

    pub(super) fn bottom(self) -> i32 {
        self.top + self.height
    }
}

impl Card {
    pub(super) fn width(&self) -> i32 {
        let heading = text_width(&self.title) + text_width(&self.tags) + PADDING;
        self.lines.iter().chain(&self.notes).map(|line| text_width(line)).fold(heading, i32::max)
            + 2 * PADDING
    }

    pub(super) fn height(&self) -> i32 {
        (1 + self.lines.len() + self.notes.len()) as i32 * LINE_HEIGHT + PADDING * 3 / 2
    }
}

/// Where an arrow's head points.
#[derive(Clone, Copy)]
pub(super) enum Heading {
    Up,
    Down,
    Right,
}

#[derive(Default)]
pub(super) struct Canvas {
    elements: Vec<String>,
    width: i32,
    height: i32,
}

impl Canvas {
    /// What `draw` adds takes its colour from `class`.
    pub(super) fn group(&mut self, class: &str, draw: impl FnOnce(&mut Self)) {
        self.elements.push(format!(r#"<g class="{class}">"#));
        draw(self);
        self.elements.push("</g>".into());
    }

    pub(super) fn card(&mut self, card: &Card, area: Area) {
        let (class, key, radius) = match card.role {
            Role::Start => ("start", "saga", 16),
            Role::Step => ("step", "step", 5),
            Role::Wait => ("step wait", "step", 5),
            Role::Pivot => ("step pivot", "step", 5),
            Role::Undo => ("undo", "step", 5),
            Role::Completed => ("ending completed", "state", 16),
            Role::Compensated => ("ending compensated", "state", 16),
            Role::Abandoned => ("ending abandoned", "state", 16),
        };
        self.elements.push(format!(r#"<g class="{class}" data-{key}="{}">"#, escape(&card.id)));
        self.rectangle(area, radius);
        let top = area.top + PADDING * 3 / 4;
        let lines = card.lines.iter().map(|line| ("line", line));
        let notes = card.notes.iter().map(|note| ("note", note));
        for ((class, text), row) in [("title", &card.title)].into_iter().chain(lines).chain(notes).zip(0..) {
            let indent = if key == "step" { PADDING } else { (area.width - text_width(text)) / 2 };
            self.text(class, area.left + indent, top + row * LINE_HEIGHT, text);
        }
        if !card.tags.is_empty() {
            self.place_text("tags", area.right() - PADDING, top, &card.tags);
        }
        self.elements.push("</g>".into());
    }

    pub(super) fn frame(&mut self, area: Area, title: &str) {
        self.group("frame", |canvas| {
            canvas.rectangle(area, 9);
            canvas.text("label", area.left + PADDING, area.top + 5, title);
        });
    }

    fn rectangle(&mut self, area: Area, radius: i32) {
        let Area { left, top, width, height } = area;
        self.reach(area.right(), area.bottom());
        self.elements
            .push(format!(r#"<rect x="{left}" y="{top}" width="{width}" height="{height}" rx="{radius}"/>"#));
    }

    pub(super) fn text(&mut self, class: &str, left: i32, top: i32, text: &str) {
        self.reach(left + text_width(text), top + LINE_HEIGHT);
        self.place_text(class, left, top, text);
    }

    fn place_text(&mut self, class: &str, x: i32, top: i32, text: &str) {
        let (y, text) = (top + ASCENT, escape(text));
        self.elements.push(format!(r#"<text class="{class}" x="{x}" y="{y}">{text}</text>"#));
    }

    /// `data` is in SVG's path syntax.
    pub(super) fn path(&mut self, data: &str) {
        self.elements.push(format!(r#"<path d="{data}"/>"#));
    }

    /// A straight arrow from `length` before the tip. Its head is no marker, which would need an id in the page.
    pub(super) fn arrow(&mut self, x: i32, y: i32, heading: Heading, length: i32) {
        let (dx, dy, head) = match heading {
            Heading::Up => (0, -1, "l-4 8h8z"),
            Heading::Down => (0, 1, "l-4 -8h8z"),
            Heading::Right => (1, 0, "l-8 -4v8z"),
        };
        self.path(&format!("M{} {}L{} {}", x - dx * length, y - dy * length, x - dx * 6, y - dy * 6));
        self.elements.push(format!(r#"<path class="head" d="M{x} {y}{head}"/>"#));
    }

    fn reach(&mut self, right: i32, bottom: i32) {
        (self.width, self.height) = (self.width.max(right), self.height.max(bottom));
    }

    /// The whole document, with `margin` to the right of and below what was drawn.
    pub(super) fn finish(self, title: &str, margin: i32) -> String {
        let (width, height) = (self.width + margin, self.height + margin);
        let size = format!(r#"width="{width}" height="{height}""#);
        let head = [
            format!(
                r#"<svg xmlns="http://www.w3.org/2000/svg" class="saga" role="img" {size} viewBox="0 0 {width} {height}">"#
            ),
            format!("<title>{}</title>", escape(title)),
            format!("<style>\n{}</style>", include_str!("graph.css")),
            format!(r#"<rect class="paper" {size} rx="8"/>"#),
        ];
        head.into_iter().chain(self.elements).chain(["</svg>".into()]).map(|line| line + "\n").collect()
    }
}

fn escape(text: &str) -> String {
    // A label has no control characters; these two are the only others that XML forbids.
    let text = text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
