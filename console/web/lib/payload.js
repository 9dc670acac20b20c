// Shows a payload. JSON is indented token by token and never rewritten, so every number keeps its digits.

import { fill } from "./dom.js";
import { plural } from "./format.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
/** Past this many characters, colours would make the page slow. */
const MOST_TO_COLOUR = 50_000;
const MOST_INDENTS = 40;

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} json */
function indented(json) {
  const tokens = json.match(TOKEN);
  const isColoured = json.length <= MOST_TO_COLOUR;
  let depth = 0;
  const newLine = (deeper) => `\n${"  ".repeat(Math.min((depth += deeper), MOST_INDENTS))}`;
  const pieces = tokens.map((text, index) => {
    if (text === "{" || text === "[") return text + newLine(1);
    if (text === "}" || text === "]") return newLine(-1) + text;
    if (text === ",") return text + newLine(0);
    if (text === ":") return ": ";
    const kind = tokens[index + 1] === ":" ? "key" : text.startsWith('"') ? "string" : "literal";
    return isColoured ? fill("token", { kind, text }) : text;
  });
  return isColoured ? pieces : pieces.join("");
}

/**
 * @param {string} name
 * @param {{text?: string, base64?: string}} content
 * @param {{key?: string, open?: boolean}} [options]
 */
export function payload(name, { text, base64 = "" }, { key = name, open = false } = {}) {
  const isText = typeof text === "string";
  const size = plural(isText ? new Blob([text]).size : atob(base64).length, "byte");
  const body = !isText ? base64 : isJson(text) ? indented(text) : text;
  return fill("payload", { key, name, open, body, note: isText ? size : `${size}, in base64` });
}
