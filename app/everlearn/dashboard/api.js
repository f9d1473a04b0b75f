// Calls to the server. Paths are relative, so the dashboard also works under a proxy's prefix.

import { noteRole } from "./role.js";

const KEY = "everlearn-key";
const READ_SECONDS = 15;

/** A refusal, with the server's explanation; status 0 means that no answer came. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (text) => sessionStorage.setItem(KEY, text),
};

let hasBeenLetIn = false;

/** Only a reload surely drops all that the page holds. It may be slow, so blank the page first. */
export function lock() {
  sessionStorage.removeItem(KEY);
  document.body.replaceChildren();
  location.reload();
  return new Promise(() => {}); // for callers that must not go on
}

export async function call(method, path, { query = {}, body } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  const signal = method === "GET" ? AbortSignal.timeout(READ_SECONDS * 1000) : null;
  const request = { method, headers, signal, body: JSON.stringify(body, exactly) };
  let response, answer;
  try {
    response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, request);
    if (response.status === 401 && hasBeenLetIn) return lock();
    hasBeenLetIn ||= response.ok;
    noteRole(response);
    answer = JSON.parse(await response.text(), unrounded);
  } catch {
    throw new Problem(0, "The server does not answer.");
  }
  // The page sends one row at a time, so an error's "Row 1" is dropped.
  if (!response.ok) throw new Problem(response.status, answer.detail?.replace(/^Row 1: /, ""));
  if (response.status === 202 && method !== "GET") {
    throw new Problem(202, "The change is stored, and will be applied when the model catches up.");
  }
  return answer;
}

export const callModel = (name, method, route, options) =>
  call(method, `models/${name}${route && `/${route}`}`, options);

export function segment(value) {
  // However they are escaped, a browser resolves these in a path, and would call another route.
  if (value === "." || value === "..") throw new Error(`A browser cannot address “${value}”.`);
  return encodeURIComponent(value);
}

/** An exemplar without an id is addressed by its position. */
export function callExemplar(name, method, { id, position }, body) {
  const query = { by: id === null ? "position" : "id" };
  return callModel(name, method, `exemplars/${segment(id ?? position)}`, { query, body });
}

/** `body` is one row, or a list of them. */
export async function predict(model, body, query) {
  return (await callModel(model.name, "POST", "predictions", { query, body })).predictions;
}

/** `row` has an `x` or an `id`. Resolves to the model's answers `before` and `after`. */
export async function correct(model, row, y) {
  const request = { body: { ...row, y } };
  return (await callModel(model.name, "POST", "corrections", request)).corrections[0];
}

// Labels may have 64 bits, and a JavaScript number would round those to another class.
function unrounded(_, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

export const exactly = (_, value) => (typeof value === "bigint" ? JSON.rawJSON(`${value}`) : value);
