// The overview: what needs a person, what is delayed, and how much goes through.

import { address, get } from "../lib/api.js";
import { Chart } from "../lib/chart.js";
import { byId, fill, show } from "../lib/dom.js";
import { duration, number, plural, roughly, sum, words } from "../lib/format.js";
import { live } from "../lib/live.js";
import { DELAYS, STATUS_TONES, ago, badge, code, healthNote, link, setTitle } from "../lib/parts.js";

/** @typedef {import("../lib/api.js").Group} Group */
/** @typedef {import("../lib/api.js").Health} Health */
/**
 * @typedef {object} Overview
 * @property {string} app
 * @property {number} total
 * @property {Group[]} groups
 * @property {?number} deadLetters
 * @property {Health[]} participants
 * @property {import("../lib/chart.js").Sample[]} trend
 * @property {{total: number, running: number}} tasks
 * @property {boolean} partial
 */

const RATES = [
  { field: "startedPerSecond", name: "Started", tone: "busy" },
  { field: "completedPerSecond", name: "Completed", tone: "good" },
  { field: "compensatedPerSecond", name: "Compensated", tone: "warn" },
  { field: "parkedPerSecond", name: "Parked", tone: "bad" },
];
const LATENCIES = [
  { field: "p50Ms", name: "Median", tone: "busy" },
  { field: "p99Ms", name: "99th percentile", tone: "warn" },
];
const charts = [new Chart(byId("rate"), RATES, roughly), new Chart(byId("latency"), LATENCIES, duration)];

/** @param {Group[]} groups */
const total = (groups) => sum(groups, (group) => group.count);

/**
 * One row for each saga, step and cause, whatever the version and state; the largest first.
 * @param {Group[]} groups
 * @param {Health[]} participants
 * @param {import("../lib/parts.js").Tone} tone
 */
function concerns(groups, participants, tone) {
  const byLink = Map.groupBy(groups, ({ saga, step, cause }) => address("/sagas", { saga, step, cause }));
  const largestFirst = [...byLink].sort(([, one], [, other]) => total(other) - total(one));
  return largestFirst.map(([link, alike]) => {
    const { saga, step, cause, what, participant } = alike[0];
    return fill("group", {
      link,
      tone,
      what,
      count: number(total(alike)),
      title: `${saga} › ${step}`,
      cause: badge(words(cause), tone),
      health: healthNote(participants.find((health) => health.participant === participant)),
      oldest: ago(alike.map((group) => group.oldestStartedAt).sort()[0]),
    });
  });
}

/** @param {Overview} overview */
function attention({ groups, participants, deadLetters, partial }) {
  const rows = concerns(
    groups.filter((group) => group.needsPerson),
    participants,
    "bad",
  );
  if (deadLetters) {
    const what = "Messages that could not be handled, to be replayed or discarded";
    rows.push(
      fill("group", {
        link: "/dead-letters",
        tone: "bad",
        count: number(deadLetters),
        title: "Dead letters",
        what,
      }),
    );
  }
  if (rows.length) return rows;
  if (partial) return fill("all-clear", { tone: "plain", text: "Nothing, among the tasks that answered." });
  if (deadLetters !== 0)
    return fill("all-clear", { tone: "plain", text: "No saga does. The dead letters are not counted yet." });
  return fill("all-clear", { tone: "good", text: "Nothing. No saga is parked, and no dead letter is open." });
}

/** @param {Overview} overview */
function draw(overview) {
  const { app, groups, participants, tasks, trend } = overview;
  setTitle(app);
  const running = link("/tasks", `${tasks.running} of ${plural(tasks.total, "task")} running`);
  show("summary", code(app), ` · ${plural(overview.total, "saga")} · `, running);
  show("attention", attention(overview));

  const delayed = groups.filter(({ cause }) => DELAYS.includes(cause));
  byId("delayed-panel").hidden = !delayed.length;
  show("delayed", concerns(delayed, participants, "warn"));

  const tiles = Object.entries(STATUS_TONES).map(([status, tone]) => {
    const count = number(total(groups.filter((group) => group.status === status)));
    return fill("tile", { tone, count, name: words(status), link: address("/sagas", { status }) });
  });
  show("totals", tiles);
  for (const chart of charts) chart.update(trend);

  const rows = participants.map((health) =>
    fill("participant", {
      participant: health.participant,
      group: code(health.group) ?? "–",
      consumers: number(health.consumers),
      lag: (health.lagIsEstimate ? "about " : "") + number(health.lag),
      health: healthNote(health),
    }),
  );
  show("participants", rows);
}

live(() => get("/overview"), draw);
