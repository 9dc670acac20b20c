// The list of sagas.

import { get, sagaPath } from "../lib/api.js";
import { byId, fill, show } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { bindFilters, isFiltered, offer, query, showPager } from "../lib/list.js";
import { live } from "../lib/live.js";
import { DELAYS, ago, code, empty, setTitle, statusBadge } from "../lib/parts.js";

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

function row({ sagaId, saga, status, state, what, cause, needsPerson, startedAt }) {
  const tone = needsPerson ? "bad" : DELAYS.includes(cause) && "warn";
  return fill("saga", { sagaId, saga, state, what, tone, link: sagaPath(sagaId), status: statusBadge(status), started: ago(startedAt) });
}

function nothing() {
  if (query().cursor) return empty("No more sagas", "Those that were on this page have moved on.");
  if (isFiltered()) return empty("No saga matches", "Loosen the filters. A saga that ended long ago has been forgotten.");
  return empty("No sagas yet", ["Start one with ", code("sagastream start"), " or ", code("POST /api/v1/sagas"), ", and it shows here."]);
}

function draw({ sagas, total, groups, nextCursor }) {
  for (const name of LABELS) offer(byId("filters").elements[name], groups.map((group) => group[name]).sort());
  show("sagas", sagas.map(row));
  show("none", !sagas.length && nothing());
  showPager(`${sagas.length < total ? `${sagas.length} of ` : ""}${plural(total, "saga")}`, nextCursor);
}

setTitle("Sagas");
bindFilters(live(load, draw, 3000));
