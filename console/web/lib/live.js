// Keeps a page up to date, and says so when it is loading, partial or out of date.

import { Failure } from "./api.js";
import { byId, show } from "./dom.js";
import { capitalised, clock } from "./format.js";
import { notice, prose } from "./parts.js";

/** @typedef {{partial?: boolean, note?: string, missing?: {task: number, reason: string}[]}} Gathered */

/**
 * Draws what `load` gives, now and after each pause, for as long as the page can be seen.
 * @template {Gathered} T
 * @param {() => Promise<T>} load
 * @param {(answer: T) => void} draw
 * @param {number} [pauseMs]
 * @returns {() => Promise<void>} loads again at once
 */
export function live(load, draw, pauseMs = 2000) {
  let timer, drawnAt;
  let latest = 0;
  async function refresh() {
    clearTimeout(timer);
    const mine = ++latest;
    const [{ value, reason }] = await Promise.allSettled([load()]);
    if (mine !== latest) return;
    if (!document.hidden) timer = setTimeout(refresh, pauseMs);
    if (reason) return report(reason, drawnAt);
    drawnAt = Date.now();
    setState("ready", "Live", "good");
    show("trouble", partialNotice(value));
    draw(value);
  }
  document.addEventListener("visibilitychange", () => (document.hidden ? clearTimeout(timer) : refresh()));
  refresh();
  return refresh;
}

/** @param {string} state @param {string} pulse @param {import("./parts.js").Tone} tone */
function setState(state, pulse, tone) {
  byId("main").dataset.state = state;
  byId("pulse").dataset.tone = tone;
  show("pulse", pulse);
}

/** @param {unknown} failure @param {number | undefined} drawnAt */
function report(failure, drawnAt) {
  if (!(failure instanceof Failure)) throw failure;
  const cause = prose(capitalised(failure.message).replace(/\.?$/, "."));
  const refusal = { 400: "That cannot be looked up.", 404: "Not found." }[failure.status];
  if (refusal) {
    setState("failed", "Live", "good");
    show("trouble", notice("warn", refusal, cause));
  } else if (drawnAt) {
    setState("stale", "Out of date", "bad");
    show(
      "trouble",
      notice("bad", `This is how things stood at ${clock(drawnAt)} UTC.`, [cause, " Trying again."]),
    );
  } else {
    setState("failed", "No answer", "bad");
    show("trouble", notice("bad", "This page could not be loaded.", [cause, " Trying again."]));
  }
}

/** @param {Gathered} answer */
function partialNotice({ partial, note, missing = [] }) {
  if (!partial) return null;
  const gaps = [...Map.groupBy(missing, (gap) => gap.reason)].map(
    ([reason, tasks]) =>
      `${tasks.length > 1 ? "Tasks" : "Task"} ${tasks.map((gap) => gap.task).join(", ")}: ${reason}.`,
  );
  return notice("warn", "This is not everything.", note ? capitalised(note) : gaps.join(" "));
}
