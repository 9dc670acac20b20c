// The tasks, who runs each, and how far behind it is.

import { get } from "../lib/api.js";
import { fill, show } from "../lib/dom.js";
import { number, plural, sum } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, setTitle } from "../lib/parts.js";

/**
 * @typedef {object} Task
 * @property {number} task
 * @property {?string} owner
 * @property {"running" | "restoring" | "elsewhere"} phase
 * @property {?number} lag
 * @property {number} recordsLeft
 * @property {?string} obstacle
 */
/** @typedef {{address: string, reachable: boolean, running: number, standby: number}} Instance */

const PHASES = {
  running: ["Running", "good"],
  restoring: ["Restoring", "warn"],
  elsewhere: ["Not heard from", "bad"],
};

/** The most records that each restoring task has had left since the page was opened. @type {Map<number, number>} */
const mostLeft = new Map();

/** @param {Task} task */
function taskRow({ task, owner, phase, lag, recordsLeft, obstacle }) {
  const most = phase === "restoring" ? Math.max(recordsLeft, mostLeft.get(task) ?? 0) : 0;
  mostLeft.set(task, most);
  return fill("task", {
    task,
    most,
    done: most - recordsLeft,
    phase: badge(...PHASES[phase]),
    owner: owner ?? "–",
    lag: number(lag),
    tone: obstacle && "bad",
    restore: obstacle ?? (most ? `${plural(recordsLeft, "record")} left` : "–"),
  });
}

/** @param {Instance} instance */
function instanceTile({ address, reachable, running, standby }) {
  if (!reachable) return fill("instance", { address, tone: "bad", running: "No answer" });
  return fill("instance", {
    address,
    tone: "good",
    running: `${running} running`,
    standby: `${standby} on standby`,
  });
}

/** @param {{tasks: Task[], instances: Instance[]}} answer */
function draw({ tasks, instances }) {
  const running = tasks.filter(({ phase }) => phase === "running").length;
  const lag = number(sum(tasks, (task) => task.lag ?? 0));
  show(
    "summary",
    `${running} of ${tasks.length} running on ${plural(instances.length, "instance")} · a lag of ${lag}`,
  );
  show("instances", instances.map(instanceTile));
  show("tasks", tasks.map(taskRow));
}

setTitle("Tasks");
live(() => get("/tasks"), draw);
