// One saga: why it stands as it does, where, how it got there, and what can be done.

import { address, get, idInPath, letterPath, post, sagaPath } from "../lib/api.js";
import { diagramOf, markSaga } from "../lib/diagram.js";
import { confirmAction } from "../lib/dialog.js";
import { byId, fill, show } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { live } from "../lib/live.js";
import {
  STATUS_TONES,
  ago,
  causeTone,
  code,
  empty,
  facts,
  link,
  notice,
  prose,
  setTitle,
  statusBadge,
  time,
} from "../lib/parts.js";
import { payload } from "../lib/payload.js";
import { showTimeline } from "../lib/timeline.js";

/** @typedef {{action: string, step?: string, event?: string, undoes?: boolean}} Offer */
/**
 * What this page reads of a saga, besides what the diagram and the timeline do.
 * @typedef {object} Saga
 * @property {string[]} explanation
 * @property {?string} saga
 * @property {string} version
 * @property {string} status
 * @property {?string} state
 * @property {?import("../lib/api.js").Label} label
 * @property {string} startedAt
 * @property {?string} expiresAt
 * @property {string} [traceId]
 * @property {Offer[]} actions
 * @property {{step: string}[]} [incidents]
 */

const id = idInPath();
const path = sagaPath(id);

/** Cancels and events have no field for their author. */
const signed = ({ author, reason }) => `${reason} (${author})`;

/** How each offer is put to a person, and what is posted. @type {Record<string, (offer: Offer) => object>} */
const ACTIONS = {
  retry: ({ step, undoes }) => ({
    verb: undoes ? `Undo ${step}` : step ? `Retry ${step}` : "Retry",
    effect: undoes
      ? "Has the participant undo what the abandoned saga left standing."
      : "Sends again what is unanswered, or repeats a step that was refused. Remove the cause first.",
    post: ({ author, reason }) => post(`${path}/retry`, { author, reason, step }),
  }),
  resolve: ({ step }) => ({
    verb: `Resolve ${step}`,
    effect:
      "Tells the saga and the participant what you found has become of this step. The saga takes your word for it.",
    fields: fill("resolve-fields"),
    post: ({ author, reason, applied, payload }) =>
      post(`${path}/resolve`, { author, reason, step, applied: applied === "true" }, payload),
  }),
  event: ({ event }) => ({
    verb: `Send ${event}`,
    effect: "Sends the saga this event, as if it came from outside.",
    fields: fill("event-fields"),
    post: (values) => post(`${path}/events`, { type: event, reason: signed(values) }, values.payload),
  }),
  cancel: () => ({
    verb: "Cancel saga",
    effect: "Turns the saga back, and undoes what it has done. Your name and reason go into its outcome.",
    isFinal: true,
    post: (values) => post(`${path}/cancel`, { reason: signed(values) }),
  }),
  abandon: () => ({
    verb: "Abandon",
    effect:
      "Ends the saga where it stands. Nothing is undone, and each effect that is left standing becomes an incident.",
    isFinal: true,
    post: ({ author, reason }) => post(`${path}/abandon`, { author, reason }),
  }),
};

byId("actions").addEventListener("click", ({ target }) => {
  if (!target.dataset.action) return;
  const offer = JSON.parse(target.dataset.key);
  const action = ACTIONS[offer.action](offer);
  const send = async (values) => {
    const { status, answer } = await action.post(values).finally(refresh);
    if (status === 202 && answer.status !== "accepted")
      return notice("warn", "Not decided yet.", "The saga turns back unless the step under way is applied.");
    if (status === 202)
      return notice("warn", "Sent, but not yet seen applied.", "The timeline will show it.");
    return notice("good", "Done.", prose(answer.explanation[0]));
  };
  confirmAction({ ...action, title: action.verb, send });
});

/** @param {Saga} saga */
function buttons({ actions, incidents = [], label }) {
  // A retry of a step that abandoning has left standing is its undo.
  const isLeftStanding = (step) =>
    label?.cause === "left_standing" && incidents.some((open) => open.step === step);
  const offers = actions.map((offer) => ({ ...offer, undoes: isLeftStanding(offer.step) }));
  return Object.keys(ACTIONS).flatMap((action) =>
    offers
      .filter((offer) => offer.action === action)
      .map((offer) => {
        const { verb, isFinal } = ACTIONS[action](offer);
        const kind = isFinal ? "danger" : action === "retry" && "primary";
        return fill("action-button", { action, kind, key: JSON.stringify(offer), label: verb });
      }),
  );
}

/** Payloads can be large, and change only when the history does. */
let payloadsAsOf;

async function showPayloads(saga) {
  const asOf = `${saga.startedAt} ${saga.history.length + saga.historyDropped}`;
  if (asOf === payloadsAsOf) return;
  try {
    const { parts, results, events } = await get(`${path}/payloads`);
    const titled = (kind, items, open) =>
      items.map((item) => payload(`${kind}: ${item.name}`, item, { open }));
    const all = [...titled("Input", parts, true), ...titled("Result", results), ...titled("Event", events)];
    show("payloads", all.length ? all : empty("No payloads", "The saga keeps none now."));
    payloadsAsOf = asOf;
  } catch (failure) {
    show("payloads", empty("The payloads could not be loaded", failure.message));
  }
}

async function load() {
  const saga = await get(path);
  const picture = saga.saga
    ? diagramOf(saga.version).then(
        (picture) => markSaga(picture, saga),
        (failure) => empty("The diagram could not be loaded", failure.message),
      )
    : empty("No diagram", "The saga's definition is not known yet.");
  // The page is of use without them.
  const letters = get("/dead-letters", { sagaId: id, status: "open", limit: 1 }).catch(() => null);
  await showPayloads(saga);
  return { ...saga, picture: await picture, letters: await letters };
}

/** @param {?{total: number, deadLetters: import("../lib/api.js").Letter[]}} letters */
function lettersNote(letters) {
  if (!letters?.total) return null;
  const [{ id: latest, owner, error }] = letters.deadLetters;
  const all = letters.total > 1 ? address("/dead-letters", { sagaId: id }) : letterPath(latest);
  const title = `It has ${plural(letters.total, "open dead letter")}.`;
  return notice("warn", title, [`${owner}: `, prose(error), " ", link(all, "Look into it")]);
}

/** @param {Saga & Awaited<ReturnType<typeof load>>} saga */
function draw(saga) {
  byId("explanation").dataset.tone = causeTone(saga.label) ?? STATUS_TONES[saga.status];
  show(
    "explanation",
    saga.explanation.map((text) => fill("sentence", { text: prose(text) })),
  );
  show("letters-note", lettersNote(saga.letters));
  show("status", statusBadge(saga.status));
  show("actions", buttons(saga));
  const known = facts({
    Saga: saga.saga && link(address("/sagas", { saga: saga.saga }), saga.saga),
    State: code(saga.state),
    Started: [time(saga.startedAt), ", ", ago(saga.startedAt)],
    "Kept until": saga.expiresAt && time(saga.expiresAt),
    Version: link(`/definitions#${saga.version}`, code(saga.version)),
    Trace: code(saga.traceId),
  });
  show("facts", known);
  show("diagram", saga.picture);
  showTimeline(saga);
}

setTitle(id);
show("saga-id", id);
byId("similar").href = address("/sagas", { prefix: id });
byId("its-letters").href = address("/dead-letters", { sagaId: id, status: "all" });
const refresh = live(load, draw, 1000);
