// Numbers, times and names as people read them. Times are in UTC, as in the server's explanations.

/** @param {number | null | undefined} value */
export const number = (value) => value?.toLocaleString("en-US") ?? "–";

/** @param {number} value */
export const roughly = (value) =>
  value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @template T @param {T[]} items @param {(item: T) => number} of */
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** `left_standing` becomes "Left standing". @param {string} name */
export const words = (name) => capitalised(name.replaceAll("_", " "));

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Number(ms.toPrecision(3))} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toPrecision(3))} s`;
  return age(ms);
}

/** Like `duration`, but no finer than seconds. @param {number} ms */
export function age(ms) {
  const [seconds, minutes, hours, days] = [1, 60, 3600, 86_400].map((unit) =>
    Math.floor(Math.max(ms, 0) / 1000 / unit),
  );
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${seconds} s`;
}

/** @param {string | number} at */
export const clock = (at) => new Date(at).toISOString().slice(11, 19);

/** @param {string | number} at */
export const instant = (at) => `${new Date(at).toISOString().slice(0, 10)} ${clock(at)} UTC`;
