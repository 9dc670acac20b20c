// The list of sagas.

import { get, sagaPath } from "../lib/api.js";
import { byId, fill, show } from "../lib/dom.js";
import { capitalised, plural } from "../lib/format.js";
import { bindFilters, isFiltered, offer, query, showPager } from "../lib/list.js";
import { live } from "../lib/live.js";
import { ago, causeTone, code, empty, setTitle, statusBadge } from "../lib/parts.js";

const PAGE = 50;
/** The filters whose choices are whatever some saga has. */
const LABELS = ["saga", "state", "step", "cause", "version"];
/** A count with one of these filters scans the index, so it is kept for `SCAN_REST_MS`. */
const SCANNING = ["prefix", "olderThan", "newerThan"];
const SCAN_REST_MS = 60_000;

let lastScan = { key: "", at: 0, counts: null };

/** @param {Record<string, string>} filter */
async function count(filter) {
  if (!SCANNING.some((name) => filter[name])) return get("/counts", filter);
  const key = JSON.stringify(filter);
  if (lastScan.key === key && Date.now() - lastScan.at < SCAN_REST_MS) return lastScan.counts;
  const counts = await get("/counts", filter);
  lastScan = { key, at: Date.now(), counts };
  return counts;
}

async function load() {
  const { cursor, order, limit = PAGE, ...filter } = query();
  const [page, everything] = await Promise.all([
    get("/sagas", { ...filter, cursor, order, limit }),
    get("/counts"),
  ]);
  // An only page is its own count.
  let matching = { ...page, total: page.sagas.length };
  if (cursor || page.nextCursor) matching = isFiltered() ? await count(filter) : everything;
  const { partial, missing } = page.partial ? page : matching;
  const total = Math.max(matching.total, page.sagas.length);
  return { ...page, partial, missing, total, isShort: matching.partial, groups: everything.groups };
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
function draw({ sagas, total, isShort, groups, nextCursor }) {
  for (const name of LABELS) offer(byId("filters").elements[name], groups.map((group) => group[name]).sort());
  show("sagas", sagas.map(row));
  show("none", !sagas.length && nothing());
  const all = `${isShort ? "at least " : ""}${plural(total, "saga")}`;
  showPager(sagas.length < total ? `${sagas.length} of ${all}` : capitalised(all), nextCursor);
}

setTitle("Sagas");
bindFilters(live(load, draw, 3000));
