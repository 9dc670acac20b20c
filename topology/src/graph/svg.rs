//! Lays a diagram out in two columns: the way forward runs down the left, and the way back up the right.

use super::canvas::{Area, Canvas, Heading, LINE_HEIGHT, text_width};
use super::diagram::{Card, Diagram, Stage};

const MARGIN: i32 = 20;
/// Between boxes that are neighbours, and between a frame and its boxes.
const GAP: i32 = 12;
const FRAME_TITLE_HEIGHT: i32 = 26;
const ARROW_LENGTH: i32 = 42;
const BEND_RADIUS: i32 = 12;

pub(super) fn draw(diagram: &Diagram) -> String {
    let mut sheet = Sheet::new(diagram);
    sheet.top_row(diagram);
    let mut bottom = sheet.fork;
    let mut arrival = None;
    for stage in &diagram.stages {
        let top = sheet.onward(bottom, arrival);
        bottom = sheet.stage(stage, top);
        arrival = Some(stage);
    }
    let top = sheet.onward(bottom, arrival);
    for (card, centre) in [(&diagram.completed, sheet.forward), (&diagram.abandoned, sheet.backward)] {
        sheet.canvas.card(card, Area::around(centre, top, card.width(), card.height()));
    }
    sheet.canvas.finish(&format!("The saga {}", diagram.start.title), MARGIN)
}

struct Sheet {
    canvas: Canvas,
    step_width: i32,
    undo_width: i32,
    /// The middle of the left column.
    forward: i32,
    /// The middle of the right column.
    backward: i32,
    /// The height at which the way back forks to its endings.
    fork: i32,
    /// How far down the way back has been drawn, and whether it ends there at an undo.
    way_back: (i32, bool),
}

fn widest<'a>(cards: impl IntoIterator<Item = &'a Card>) -> i32 {
    cards.into_iter().map(Card::width).max().unwrap_or(0)
}

fn tallest(cards: &[Card]) -> i32 {
    cards.iter().map(Card::height).max().unwrap_or(0)
}

fn row_width(cards: &[Card]) -> i32 {
    cards.iter().map(|card| card.width() + GAP).sum::<i32>() - GAP
}

fn frame_title(stage: &Stage) -> Option<String> {
    stage.group.as_ref().map(|group| format!("{group}: side by side"))
}

fn frame_width(stage: &Stage) -> Option<i32> {
    frame_title(stage).map(|title| row_width(&stage.steps).max(text_width(&title)) + 2 * GAP)
}

fn labels_height(labels: &[String]) -> i32 {
    labels.len() as i32 * LINE_HEIGHT
}

impl Sheet {
    fn new(diagram: &Diagram) -> Self {
        let stages = || diagram.stages.iter();
        let step_width =
            widest(stages().filter(|stage| stage.group.is_none()).flat_map(|stage| &stage.steps));
        let undo_width = widest(stages().flat_map(|stage| &stage.undos));
        let width = |stage| frame_width(stage).unwrap_or(step_width);
        let ends = widest([&diagram.start, &diagram.completed]);
        let forward = MARGIN + stages().map(width).fold(ends, i32::max) / 2;
        let needs = |stage: &Stage, right: i32| {
            let longest = |labels: &[String]| labels.iter().map(|label| text_width(label) + 3 * GAP).max();
            let past = longest(&stage.setbacks_past_undo).unwrap_or(0);
            let into = longest(&stage.setbacks_into_undo).unwrap_or(3 * GAP) + undo_width / 2 + GAP;
            let is_beside_the_way_back = past > 0 || !stage.undos.is_empty();
            let clear = if is_beside_the_way_back { right + past.max(into) } else { right };
            clear.max(forward + text_width(&stage.success) + 2 * GAP)
        };
        let beside_ends =
            forward + (ends + row_width(&diagram.turned_back).max(diagram.abandoned.width())) / 2;
        let backward = stages().map(|stage| needs(stage, forward + width(stage) / 2));
        let backward = backward.fold(beside_ends + 2 * GAP, i32::max);
        let fork = MARGIN + tallest(&diagram.turned_back) + 2 * GAP;
        Self {
            canvas: Canvas::default(),
            step_width,
            undo_width,
            forward,
            backward,
            fork,
            way_back: (fork, false),
        }
    }

    /// The start, and the endings of the way back.
    fn top_row(&mut self, diagram: &Diagram) {
        let Diagram { start, turned_back, .. } = diagram;
        let (height, fork) = (tallest(turned_back), self.fork);
        let area =
            Area::around(self.forward, MARGIN + (height - start.height()) / 2, start.width(), start.height());
        self.canvas.card(start, area);
        self.canvas.path(&format!("M{} {}V{fork}", self.forward, area.bottom()));
        let mut left = self.backward - row_width(turned_back) / 2;
        for card in turned_back {
            let area = Area { left, top: MARGIN, width: card.width(), height };
            self.canvas.card(card, area);
            self.canvas.group("back", |canvas| {
                canvas.path(&format!("M{} {fork}H{}", self.backward, left + area.width / 2));
                canvas.arrow(left + area.width / 2, area.bottom(), Heading::Up, 2 * GAP);
            });
            left = area.right() + GAP;
        }
    }

    /// The arrow down from a stage, or from the start. Returns the height of its tip.
    fn onward(&mut self, top: i32, from: Option<&Stage>) -> i32 {
        let mut length = if from.is_some() { ARROW_LENGTH } else { GAP };
        if let Some(stage) = from {
            self.canvas.text("label", self.forward + GAP * 2 / 3, top + GAP * 3 / 4, &stage.success);
            if stage.is_last_chance {
                self.no_return(top + length);
                length += 2 * GAP;
            }
        }
        self.canvas.arrow(self.forward, top + length, Heading::Down, length);
        top + length
    }

    fn no_return(&mut self, y: i32) {
        let (label, right) = ("point of no return", self.backward);
        self.canvas.group("limit", |canvas| {
            canvas.path(&format!("M{MARGIN} {y}H{}", right - GAP));
            canvas.text("label", right, y - LINE_HEIGHT / 2, label);
        });
    }

    /// Returns the height of its lower edge.
    fn stage(&mut self, stage: &Stage, top: i32) -> i32 {
        let (past, into) = (&stage.setbacks_past_undo, &stage.setbacks_into_undo);
        // The arrow that passes the undo runs above it.
        let past_y = top + GAP / 2 + labels_height(past);
        let undo_top = if past.is_empty() { top } else { past_y + GAP };
        let undo = self.undos(stage, undo_top);
        let into_y =
            undo.map(|undo| (undo.top + undo.height / 3).max(undo.top + labels_height(into)) + GAP / 2);
        let area = self.steps(stage, top, into_y.unwrap_or(past_y) + GAP - top);

        let (rail, label_left) = (self.backward, area.right() + GAP);
        let label = |canvas: &mut Canvas, labels: &[String], y: i32| {
            for (text, row) in labels.iter().rev().zip(1..) {
                canvas.text("label", label_left, y - 3 - row * LINE_HEIGHT, text);
            }
        };
        if !past.is_empty() {
            self.canvas.group("back", |canvas| {
                let bend = format!("q{BEND_RADIUS} 0 {BEND_RADIUS} -{BEND_RADIUS}");
                canvas.path(&format!("M{} {past_y}H{}{bend}", area.right(), rail - BEND_RADIUS));
                label(canvas, past, past_y);
            });
            self.extend_way_back(past_y - BEND_RADIUS);
        }
        let Some((undo, y)) = undo.zip(into_y) else { return area.bottom() };
        if !into.is_empty() {
            self.canvas.group("back", |canvas| {
                canvas.arrow(undo.left, y, Heading::Right, undo.left - area.right());
                label(canvas, into, y);
            });
        }
        self.extend_way_back(undo.top);
        self.way_back = (undo.bottom(), true);
        self.lengthen(area, undo.bottom())
    }

    /// Continues the way forward below a stage that is shorter than its undos.
    fn lengthen(&mut self, stage: Area, bottom: i32) -> i32 {
        let bottom = bottom - ARROW_LENGTH / 2;
        if bottom > stage.bottom() {
            self.canvas.path(&format!("M{} {}V{bottom}", self.forward, stage.bottom()));
        }
        bottom.max(stage.bottom())
    }

    fn extend_way_back(&mut self, to: i32) {
        let ((from, at_undo), x) = (self.way_back, self.backward);
        self.canvas.group("back", |canvas| match at_undo {
            true => canvas.arrow(x, from, Heading::Up, to - from),
            false => canvas.path(&format!("M{x} {to}V{from}")),
        });
        self.way_back = (to, false);
    }

    fn steps(&mut self, stage: &Stage, top: i32, min_height: i32) -> Area {
        let height = tallest(&stage.steps);
        let Some((title, width)) = frame_title(stage).zip(frame_width(stage)) else {
            let area = Area::around(self.forward, top, self.step_width, height.max(min_height));
            self.canvas.card(&stage.steps[0], area);
            return area;
        };
        let frame =
            Area::around(self.forward, top, width, (FRAME_TITLE_HEIGHT + height + GAP).max(min_height));
        self.canvas.frame(frame, &title);
        let mut left = self.forward - row_width(&stage.steps) / 2;
        for card in &stage.steps {
            self.canvas.card(card, Area { left, top: top + FRAME_TITLE_HEIGHT, width: card.width(), height });
            left += card.width() + GAP;
        }
        frame
    }

    /// A group's undos are stacked in a frame, which keeps the picture narrow.
    fn undos(&mut self, stage: &Stage, top: i32) -> Option<Area> {
        let inset = if stage.undos.len() > 1 { GAP } else { 0 };
        let mut bottom = top;
        for card in &stage.undos {
            let area = Area::around(self.backward, bottom + inset, self.undo_width, card.height());
            self.canvas.card(card, area);
            bottom = area.bottom();
        }
        let area = Area::around(self.backward, top, self.undo_width + 2 * inset, bottom + inset - top);
        if inset > 0 {
            self.canvas.group("back", |canvas| canvas.frame(area, ""));
        }
        (!stage.undos.is_empty()).then_some(area)
    }
}
