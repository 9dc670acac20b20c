// The tasks, who runs each, and how far behind it is.

import { get } from "../lib/api.js";
import { fill, show } from "../lib/dom.js";
import { number, plural, sum, words } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, setTitle } from "../lib/parts.js";

const PHASE_TONES = { running: "good", restoring: "warn", standby: "plain" };

/** The most records that each restoring task has had left since the page was opened. @type {Map<number, number>} */
const mostLeft = new Map();

function taskRow({ task, owner, phase, lag, recordsLeft, obstacle }) {
  const most = phase === "restoring" ? Math.max(recordsLeft ?? 0, mostLeft.get(task) ?? 0) : 0;
  mostLeft.set(task, most);
  return fill("task", {
    task,
    most,
    done: most - recordsLeft,
    phase: badge(words(phase), PHASE_TONES[phase] ?? "bad"),
    owner: owner ?? "–",
    lag: number(lag),
    tone: obstacle && "bad",
    restore: obstacle ?? (most ? `${plural(recordsLeft ?? 0, "record")} left` : "–"),
  });
}

function instanceTile({ address, reachable, running, standby }) {
  if (!reachable) return fill("instance", { address, tone: "bad", running: "No answer" });
  return fill("instance", { address, tone: "good", running: `${running} running`, standby: `${standby} on standby` });
}

function draw({ tasks, instances }) {
  const running = tasks.filter(({ phase }) => phase === "running").length;
  const lag = number(sum(tasks, (task) => task.lag ?? 0));
  show("summary", `${running} of ${tasks.length} running on ${plural(instances.length, "instance")} · a lag of ${lag}`);
  show("instances", instances.map(instanceTile));
  show("tasks", tasks.map(taskRow));
}

setTitle("Tasks");
live(() => get("/tasks"), draw);
