// What every page has: the navigation, the theme, the finder and the keys.

import { address, get, sagaPath } from "./api.js";
import { byId, fill, show } from "./dom.js";
import { empty, statusBadge } from "./parts.js";

const SUGGESTIONS = 8;
const TYPING_PAUSE_MS = 120;

const section = `/${location.pathname.split("/")[1]}`;
for (const link of document.querySelectorAll("nav a")) {
  if (link.pathname === section) link.ariaCurrent = "page";
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || preferred) === "dark" ? "light" : "dark";
  root.dataset.theme = next === preferred ? "" : next;
  localStorage.setItem("theme", root.dataset.theme);
});

for (const button of document.querySelectorAll("[data-opens]")) {
  button.addEventListener("click", () => byId(button.dataset.opens).showModal());
}

/** Moves the focus `by` places among `stops`, or to the first of them. @param {HTMLElement[]} stops @param {number} by */
function step(stops, by) {
  const at = stops.findIndex((stop) => stop.contains(document.activeElement));
  stops[at < 0 ? 0 : at + by]?.focus();
}

const rows = () => [...document.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
const KEYS = {
  "/": () => byId("finder").showModal(),
  "?": () => byId("keys").showModal(),
  j: () => step(rows(), 1),
  k: () => step(rows(), -1),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches?.("input:not([type=checkbox]), textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]"))
    return;
  if (!Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});

const finder = byId("finder");
const input = finder.querySelector("input");
const typed = () => input.value.trim();

async function suggest() {
  const prefix = typed();
  if (!prefix) return show("found");
  const found = await get("/sagas", { prefix, limit: SUGGESTIONS }).then(
    ({ sagas, partial }) =>
      sagas.length
        ? sagas.map(({ sagaId, status }) =>
            fill("found-saga", { id: sagaId, link: sagaPath(sagaId), status: statusBadge(status) }),
          )
        : empty("No saga's id begins so", partial && "Some tasks could not be asked."),
    (failure) => empty("The search failed", failure.message),
  );
  if (prefix === typed()) show("found", found);
}

let pause;
input.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(suggest, TYPING_PAUSE_MS);
});

finder.addEventListener("keydown", (event) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by) return;
  event.preventDefault();
  step([input, ...finder.querySelectorAll("a")], by);
});

finder.addEventListener("click", (event) => event.target === finder && finder.close());

finder.addEventListener("submit", async (event) => {
  event.preventDefault();
  const id = typed();
  const exists = await get(sagaPath(id)).catch(() => false);
  location.assign(id && exists ? sagaPath(id) : address("/sagas", { prefix: id }));
});
