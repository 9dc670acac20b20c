// Every version of every definition, and the diagram of the one that the URL names.

import { address, get } from "../lib/api.js";
import { diagramOf } from "../lib/diagram.js";
import { fill, show } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, code, empty, link, setTitle } from "../lib/parts.js";

/** @typedef {{saga: string, version: string, current: boolean, open: number, total: number}} Version */

async function load() {
  const answer = await get("/definitions");
  const { definitions } = answer;
  const named = definitions.find(({ version }) => `#${version}` === location.hash);
  const chosen = named ?? definitions.find(({ current }) => current) ?? definitions[0];
  return { ...answer, chosen, picture: chosen && (await diagramOf(chosen.version)) };
}

/** @param {Version} definition @param {boolean} isChosen */
function row({ saga, version, current, open, total }, isChosen) {
  return fill("version", {
    saga,
    version,
    isChosen,
    link: `#${version}`,
    use: current
      ? badge("Starts new sagas", "good")
      : open
        ? badge("Finishing its sagas", "busy")
        : badge("Retired", "plain"),
    open: link(address("/sagas", { version, status: "running,compensating,parked" }), number(open)),
    total: link(address("/sagas", { version }), number(total)),
  });
}

/** @param {{definitions: Version[], chosen?: Version, picture?: SVGSVGElement}} page */
function draw({ definitions, chosen, picture }) {
  show(
    "versions",
    definitions.map((definition) => row(definition, definition === chosen)),
  );
  show("chosen", chosen ? [chosen.saga, code(chosen.version)] : "Diagram");
  show("diagram", picture ?? empty("No definitions", "The processor has not loaded any."));
}

setTitle("Definitions");
addEventListener("hashchange", live(load, draw, 5000));
