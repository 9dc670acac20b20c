// A list whose filters and page live in the URL.

import { address } from "./api.js";
import { byId, fill, show } from "./dom.js";

/** The page's query string. @returns {Record<string, string>} */
export const query = () => Object.fromEntries(new URLSearchParams(location.search));

/** Whether anything narrows the list. */
export const isFiltered = () =>
  Object.keys(query()).some((name) => !["cursor", "order", "limit"].includes(name));

/**
 * Keeps the form `#filters` and the URL alike, and calls `refresh` when they change.
 * @param {() => void} refresh
 */
export function bindFilters(refresh) {
  const form = /** @type {HTMLFormElement} */ (byId("filters"));
  const fields = [...form.elements].filter((field) => field.name);
  const read = () => {
    for (const field of fields) {
      const value = query()[field.name] ?? "";
      if (field instanceof HTMLSelectElement) offer(field, [value]);
      if (field.type === "checkbox") field.checked = value === field.value;
      else field.value = value;
    }
  };
  const write = () => {
    const typed = fields.map((field) => [
      field.name,
      field.type === "checkbox" && !field.checked ? "" : field.value.trim(),
    ]);
    const next = address(location.pathname, { ...query(), ...Object.fromEntries(typed), cursor: null });
    if (next !== location.pathname + location.search) history.pushState(null, "", next);
    refresh();
  };
  form.addEventListener("change", write);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    write();
  });
  addEventListener("popstate", () => {
    read();
    refresh();
  });
  read();
}

/**
 * Adds the choices that a filter lacks. None is taken away, since its menu may be open.
 * @param {HTMLSelectElement} select
 * @param {(string | null)[]} values
 */
export function offer(select, values) {
  for (const value of values) {
    if (value && ![...select.options].some((option) => option.value === value))
      select.append(new Option(value, value));
  }
}

/** @param {string} count @param {string | null} nextCursor */
export function showPager(count, nextCursor) {
  const at = (cursor) => address(location.pathname, { ...query(), cursor });
  show(
    "paging",
    fill("pager", { count, first: query().cursor && at(null), next: nextCursor && at(nextCursor) }),
  );
}
