// Calls to the API, whose types are in /api/v1/openapi.json, and the console's own addresses.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {{participant: string, group?: string, consumers: ?number, lag: ?number, note: string}} Health */
/**
 * How a saga stands, in a list or a count.
 * @typedef {object} Label
 * @property {string} saga
 * @property {string} version
 * @property {string} status
 * @property {string} state
 * @property {?string} step
 * @property {?string} participant
 * @property {?string} cause
 * @property {?string} what
 * @property {boolean} needsPerson
 */
/** @typedef {Label & {count: number, oldestStartedAt: ?string}} Group */
/**
 * A dead letter, in a list.
 * @typedef {object} Letter
 * @property {string} id
 * @property {string} owner
 * @property {string} at
 * @property {?string} sagaId
 * @property {?string} step
 * @property {string} error
 * @property {"open" | "replayed" | "discarded"} status
 */

const PATIENCE_MS = 30_000;

/** A request that failed. `status` is 0 if no answer came. */
export class Failure extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {Query} [query] of which what is empty is left out */
export function address(path, query = {}) {
  const search = String(
    new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== "")),
  );
  return search ? `${path}?${search}` : path;
}

// A page and its resource in the API have the same path.
/** @param {string} id */
export const sagaPath = (id) => `/sagas/${encodeURIComponent(id)}`;
/** @param {string} id */
export const letterPath = (id) => `/dead-letters/${encodeURIComponent(id)}`;

/** The id at the end of this page's path. */
export function idInPath() {
  const segment = location.pathname.split("/").at(-1);
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // Typed by hand, with a bare percent sign.
  }
}

/** @param {string} path @param {RequestInit} [options] @returns {Promise<{status: number, text: string}>} */
export async function request(path, options) {
  let response, text;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(`/api/v1${path}`, { cache: "no-store", signal, ...options });
    text = await response.text();
  } catch {
    throw new Failure(0, "the instance does not answer");
  }
  if (response.ok) return { status: response.status, text };
  const isOurs = response.headers.get("content-type")?.startsWith("application/json");
  throw new Failure(
    response.status,
    (isOurs && JSON.parse(text).error) || `the answer was HTTP ${response.status}`,
  );
}

/** @param {string} path @param {Query} [query] */
export async function get(path, query) {
  return JSON.parse((await request(address(path, query))).text);
}

/**
 * @param {string} path
 * @param {object} fields
 * @param {string} [payload] JSON, which is sent as typed so that its numbers keep their digits
 */
export async function post(path, fields, payload = "") {
  let body = JSON.stringify(fields);
  if (payload.trim()) {
    try {
      JSON.parse(payload);
    } catch (error) {
      throw new Failure(400, `the payload is not JSON: ${error.message}`);
    }
    body = `${body.slice(0, -1)},"payload":${payload}}`;
  }
  const { status, text } = await request(path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
  return { status, answer: JSON.parse(text) };
}
