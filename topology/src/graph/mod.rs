//! Pictures of a definition. `diagram` decides what they say; `mermaid` and `svg` draw it.

mod canvas;
mod diagram;
mod mermaid;
mod svg;

use crate::Definition;
use diagram::Diagram;

impl Definition {
    /// A Mermaid flowchart of the steps, their undos and the endings.
    pub fn to_mermaid(&self) -> String {
        mermaid::draw(&Diagram::of(self))
    }

    /// The same picture as a self-contained SVG, light or dark as its viewer prefers.
    ///
    /// It can stand inside an HTML page, which can then mark a saga's place on it: the box of a step is a
    /// `g.step`, and that of its undo a `g.undo`, each with `data-step`; an ending is a `g.ending` with
    /// `data-state`.
    pub fn to_svg(&self) -> String {
        svg::draw(&Diagram::of(self))
    }
}
