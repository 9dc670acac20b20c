// A definition's picture, as the server draws it, and a saga's place on it.

import { request } from "./api.js";
import { shape } from "./dom.js";

/** The one place where text becomes markup. The server has escaped every name in it. */
const rules = { createHTML: (svg) => svg };
const policy = globalThis.trustedTypes?.createPolicy("diagram", rules) ?? rules;
const sheet = new CSSStyleSheet();
document.adoptedStyleSheets = [sheet];

/** @type {Map<string, SVGSVGElement>} */
const pictures = new Map();

/** A copy of a version's picture, which is fetched once. @param {string} version */
export async function diagramOf(version) {
  if (!pictures.has(version)) {
    const { text } = await request(`/definitions/${encodeURIComponent(version)}/diagram.svg`);
    // The page's policy allows no <style> element.
    const [element, style] = text.match(/<style>([^]*?)<\/style>/);
    sheet.replaceSync(style);
    const parsed = new DOMParser().parseFromString(
      policy.createHTML(text.replace(element, "")),
      "image/svg+xml",
    );
    pictures.set(version, parsed.documentElement);
  }
  return document.importNode(pictures.get(version), true);
}

/** For each phase: what the step's box says, and what its undo's does. */
const MARKS = {
  skipped: [["skipped", "plain"]],
  queued: [["queued", "warn"]],
  listening: [["listening", "busy"]],
  awaiting: [["waiting", "busy"]],
  applied: [["✓ applied", "good"]],
  refused: [["refused", "warn"]],
  in_doubt: [["in doubt", "warn"]],
  stuck: [["stuck", "bad"]],
  undoing: [
    ["undoing", "warn"],
    ["waiting", "busy"],
  ],
  undone: [
    ["undone", "plain"],
    ["✓ done", "good"],
  ],
};

/**
 * @param {SVGSVGElement} picture
 * @param {{label: ?import("./api.js").Label, state: ?string, steps: {step: string, phase: string}[]}} saga
 */
export function markSaga(picture, { label, state, steps }) {
  picture.classList.add("marked");
  picture.ariaLabel = steps.map(({ step, phase }) => `${step}: ${phase.replace("_", " ")}`).join(", ");
  for (const box of picture.querySelectorAll("g[data-step]")) {
    const phase = steps.find(({ step }) => step === box.dataset.step)?.phase;
    const [text, tone] = MARKS[phase]?.[box.matches(".undo") ? 1 : 0] ?? [];
    if (tone === "busy" && label?.cause === "overdue" && label.step === box.dataset.step)
      mark(box, "overdue", "warn");
    else if (text) mark(box, text, tone);
  }
  for (const ending of picture.querySelectorAll("g.ending")) {
    if (ending.dataset.state === state) mark(ending, "ended", ending.matches(".completed") ? "good" : "warn");
  }
  return picture;
}

/** Colours a box, and puts a tab on its upper edge. @param {SVGGElement} box @param {string} text @param {string} tone */
function mark(box, text, tone) {
  const edge = (name) => Number(box.firstElementChild.getAttribute(name));
  const width = text.length * 6.6 + 16;
  const [x, y] = [edge("x") + edge("width") - width - 10, edge("y") - 9];
  box.dataset.tone = tone;
  box.append(
    shape(
      "g",
      { class: "tab" },
      shape("rect", { x, y, width, height: 17, rx: 8.5 }),
      shape("text", { x: x + width / 2, y: y + 12 }, text),
    ),
  );
}
