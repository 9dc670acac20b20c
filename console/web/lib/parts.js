// The small pieces that several pages show. Their templates are in frame-bottom.html.

import { fill } from "./dom.js";
import { age, instant, words } from "./format.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {"good" | "busy" | "warn" | "bad" | "plain"} Tone */
/** @typedef {import("./api.js").Health} Health */

/** @type {Record<string, Tone>} */
export const STATUS_TONES = {
  running: "busy",
  compensating: "warn",
  parked: "bad",
  completed: "good",
  compensated: "plain",
  abandoned: "plain",
};

/** The causes that slow a saga down but need nobody yet. */
export const DELAYS = ["overdue", "queued", "repairing"];

/** @param {?import("./api.js").Label} label @returns {?Tone} nothing for a saga that is in good time */
export const causeTone = (label) =>
  label?.needsPerson ? "bad" : DELAYS.includes(label?.cause) ? "warn" : null;

/** @param {string} text @param {Tone} tone */
export const badge = (text, tone) => fill("badge", { text, tone });

/** @param {string} status */
export const statusBadge = (status) => badge(words(status), STATUS_TONES[status]);

/** @param {string} status */
export const letterBadge = (status) =>
  badge(words(status), { open: "bad", replayed: "good" }[status] ?? "plain");

/** @param {Tone} tone @param {string} title @param {Content} [text] */
export const notice = (tone, title, text) => fill("notice", { tone, title, text });

/** @param {string} title @param {Content} text */
export const empty = (title, text) => fill("empty", { title, text });

/** @param {string} link @param {Content} text */
export const link = (link, text) => fill("link", { link, text });

/** @param {string | null | undefined} text */
export const code = (text) => (text ? fill("code", { text }) : null);

/** One of the server's sentences, with what it has between backticks as code. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? code(piece) : piece));

/** @param {string} at @param {string} [text] */
export const time = (at, text = instant(at)) => fill("time", { at, full: at, text });

/** @param {string} at */
export const ago = (at) => time(at, `${age(Date.now() - Date.parse(at))} ago`);

/** The entries of a `<dl>`, less those without a value. @param {Record<string, Content>} values */
export const facts = (values) =>
  Object.entries(values).map(([name, value]) => (value ? fill("fact", { name, value }) : null));

/** @param {Health} health @returns {Tone} */
const healthTone = ({ consumers }) => (consumers === null ? "plain" : consumers ? "good" : "bad");

/** @param {Health | undefined} health */
export const healthNote = (health) =>
  health && fill("health", { tone: healthTone(health), text: health.note });

/** @param {string} title */
export function setTitle(title) {
  document.title = `${title} · sagastream`;
}
