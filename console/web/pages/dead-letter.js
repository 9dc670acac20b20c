// One dead letter: why it failed, the message itself, and its replay or discarding.

import { get, idInPath, letterPath, post, sagaPath } from "../lib/api.js";
import { confirmAction } from "../lib/dialog.js";
import { byId, fill, show } from "../lib/dom.js";
import { clock, instant, words } from "../lib/format.js";
import { live } from "../lib/live.js";
import { ago, code, facts, letterBadge, link, notice, prose, setTitle, time } from "../lib/parts.js";
import { payload } from "../lib/payload.js";

/**
 * @typedef {object} Details
 * @property {?{topic: string, partition: number, offset: number}} origin
 * @property {{at: string, error: string, backtrace?: string}[]} attempts
 * @property {boolean} truncated
 * @property {{author: string, reason: string, at: string}} [handled]
 */
/** @typedef {import("../lib/api.js").Letter & Details} Letter */

const id = idInPath();
const path = letterPath(id);

const ACTIONS = {
  replay: {
    verb: "Replay",
    effect:
      "Sends the original message again to where it was read. If it fails again, it becomes a new dead letter.",
  },
  discard: {
    verb: "Discard",
    effect: "Closes the letter. Its message will never be handled.",
    isFinal: true,
  },
};

/** Who closed the letter, when and why. @param {Letter} letter */
function closing({ status, handled }) {
  return handled && `${words(status)} by ${handled.author} at ${instant(handled.at)}: ${handled.reason}`;
}

byId("actions").addEventListener("click", ({ target }) => {
  const name = target.dataset.action;
  if (!name) return;
  const send = async (values) => {
    const { answer } = await post(`${path}/${name}`, values).finally(refresh);
    return notice("good", "Done.", closing(answer));
  };
  confirmAction({ ...ACTIONS[name], title: `${ACTIONS[name].verb} ${id}`, send });
});

/** @param {Letter} letter */
function draw(letter) {
  const { status, origin, sagaId } = letter;
  byId("explanation").dataset.tone = status === "open" ? "bad" : "plain";
  show("explanation", fill("why", { error: prose(letter.error), handled: closing(letter) }));
  show("status", letterBadge(status));
  show("actions", status === "open" && fill("buttons", { canReplay: Boolean(origin) }));
  const known = facts({
    Owner: letter.owner,
    Saga: sagaId && link(sagaPath(sagaId), sagaId),
    Step: letter.step,
    Failed: [time(letter.at), ", ", ago(letter.at)],
    "Read from": origin && [code(origin.topic), ` partition ${origin.partition}, offset ${origin.offset}`],
  });
  show("facts", known);
  show("message", payload(letter.truncated ? "Only its start" : "As it came", letter, { open: true }));
  const attempts = letter.attempts.map(({ at, error, backtrace }, index) =>
    fill("attempt", { number: index + 1, at: time(at, clock(at)), error: prose(error), backtrace }),
  );
  show("attempts", attempts);
}

setTitle(id);
show("letter-id", id);
byId("original").href = `/api/v1${path}/original`;
const refresh = live(() => get(path), draw, 5000);
