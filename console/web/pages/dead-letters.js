// The list of dead letters.

import { get, letterPath } from "../lib/api.js";
import { byId, fill, show } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { bindFilters, isFiltered, offer, query, showPager } from "../lib/list.js";
import { live } from "../lib/live.js";
import { ago, empty, letterBadge, prose, setTitle } from "../lib/parts.js";

/** @typedef {import("../lib/api.js").Letter} Letter */

/** @param {Letter} letter */
function row({ id, status, sagaId, step, error, at }) {
  return fill("letter", {
    id,
    error: prose(error),
    sagaId: sagaId ?? "–",
    step: step ?? "–",
    link: letterPath(id),
    status: letterBadge(status),
    at: ago(at),
  });
}

function nothing() {
  if (isFiltered()) return empty("No dead letter matches", "Loosen the filters to see more.");
  return empty(
    "No open dead letters",
    "A message that cannot be handled waits here until someone replays or discards it.",
  );
}

/** @param {{deadLetters: Letter[], total: number, nextCursor: ?string}} page */
function draw({ deadLetters, total, nextCursor }) {
  offer(byId("filters").elements.owner, deadLetters.map((letter) => letter.owner).sort());
  show("letters", deadLetters.map(row));
  show("none", !deadLetters.length && nothing());
  showPager(plural(total, "dead letter"), nextCursor);
}

setTitle("Dead letters");
bindFilters(live(() => get("/dead-letters", { status: "open", ...query() }), draw, 3000));
