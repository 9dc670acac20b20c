// The list of sagas.

import { get, sagaPath } from "../lib/api.js";
import { byId, fill, show } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { bindFilters, isFiltered, offer, query, showPager } from "../lib/list.js";
import { live } from "../lib/live.js";
import { ago, causeTone, code, empty, setTitle, statusBadge } from "../lib/parts.js";

const PAGE = 50;
/** The filters whose choices are whatever some saga has. */
const LABELS = ["saga", "state", "step", "cause", "version"];

async function load() {
  const { cursor, order, limit = PAGE, ...filter } = query();
  const everything = get("/counts");
  const [page, matching, { groups }] = await Promise.all([
    get("/sagas", { ...filter, cursor, order, limit }),
    isFiltered() ? get("/counts", filter) : everything,
    everything,
  ]);
  return { ...page, total: matching.total, groups };
}

/** @param {import("../lib/api.js").Label & {sagaId: string, startedAt: string}} listed */
function row(listed) {
  const { sagaId, saga, status, state, what, startedAt } = listed;
  const tone = causeTone(listed);
  return fill("saga", {
    sagaId,
    saga,
    state,
    what,
    tone,
    link: sagaPath(sagaId),
    status: statusBadge(status),
    started: ago(startedAt),
  });
}

function nothing() {
  if (query().cursor) return empty("No more sagas", "Those that were on this page have moved on.");
  if (isFiltered())
    return empty("No saga matches", "Loosen the filters. A saga that ended long ago has been forgotten.");
  return empty("No sagas yet", [
    "Start one with ",
    code("sagastream start"),
    " or ",
    code("POST /api/v1/sagas"),
    ", and it shows here.",
  ]);
}

/** @param {Awaited<ReturnType<typeof load>>} page */
function draw({ sagas, total, groups, nextCursor }) {
  for (const name of LABELS) offer(byId("filters").elements[name], groups.map((group) => group[name]).sort());
  show("sagas", sagas.map(row));
  show("none", !sagas.length && nothing());
  showPager(`${sagas.length < total ? `${sagas.length} of ` : ""}${plural(total, "saga")}`, nextCursor);
}

setTitle("Sagas");
bindFilters(live(load, draw, 3000));
