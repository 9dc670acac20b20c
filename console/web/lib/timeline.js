// A saga's history. Pointing at an entry, or focusing it, lights up the chain of its causes.

import { byId, fill, show } from "./dom.js";
import { clock, duration, plural } from "./format.js";
import { notice, prose, time } from "./parts.js";

/**
 * @typedef {object} Entry
 * @property {number} number
 * @property {string} at
 * @property {string} state
 * @property {string} event
 * @property {number | null} [causedBy]
 * @property {{type: string, messageId?: string}[]} [sent]
 */

const list = byId("timeline");
/** @type {Map<number, Entry>} */
let entries = new Map();
let chosen = NaN;

for (const kind of ["pointerover", "focusin"]) {
  list.addEventListener(kind, ({ target }) => choose(Number(target.closest("li")?.dataset.key)));
}
for (const kind of ["pointerleave", "focusout"]) list.addEventListener(kind, () => choose(NaN));

/** @param {number} number */
function choose(number) {
  chosen = number;
  const chain = new Set();
  for (let at = number; entries.has(at) && !chain.has(at); at = entries.get(at).causedBy) chain.add(at);
  for (const item of list.children) item.classList.toggle("in-chain", chain.has(Number(item.dataset.key)));
}

/** @param {{history: Entry[], historyDropped: number}} saga */
export function showTimeline({ history, historyDropped }) {
  entries = new Map(history.map((entry) => [entry.number, entry]));
  show(
    "dropped",
    historyDropped > 0 &&
      notice("plain", "The history is full.", `It has lost ${plural(historyDropped, "event")}.`),
  );
  show(
    list,
    history.map((entry, index) => item(entry, history[index - 1])),
  );
  choose(chosen);
}

/** @param {Entry} entry @param {Entry | undefined} before */
function item({ number, at, state, event, causedBy, sent = [] }, before) {
  const cause = entries.get(causedBy);
  const messages = sent.filter(({ messageId }) => messageId).map((message) => fill("sent", message));
  return fill("entry", {
    number,
    id: `entry-${number}`,
    at: time(at, clock(at)),
    event: prose(event),
    state: state !== before?.state && state,
    cause: cause && `${duration(Date.parse(at) - Date.parse(cause.at))} after #${cause.number}`,
    causeLink: `#entry-${causedBy}`,
    sentCount: messages.length > 0 && plural(messages.length, "message"),
    messages,
  });
}
