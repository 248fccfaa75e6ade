// The public API. Addresses are relative, so the dashboard also works behind a proxy's path prefix.

import { Problem, problemOf } from "./problems.js";
import { visit } from "./visit.js";

const KEY = "lacuna-admin-key";
const SECONDS = { health: 5, read: 15, write: 60, figures: 180 }; // to wait for an answer
const SILENT = "The server is not answering.";
const UNCONFIRMED = `${SILENT} It may still make the change, so look before you try again.`;
const UPLOAD_FAILED = "The upload broke off. If the file has changed since you chose it, choose it again.";

/** The key lasts as long as the tab. `session` fires "change" when it is set or forgotten. */
export const session = Object.assign(new EventTarget(), { keyRetired: false });
export const signedIn = () => sessionStorage.getItem(KEY) !== null;

export async function signIn(key) {
  if (/[^ -~]/.test(key)) throw new Problem(401); // no header could carry it
  await send("admin/jobs?limit=1", { key });
  sessionStorage.setItem(KEY, key);
  session.dispatchEvent(new Event("change"));
}

export function signOut({ keyRetired = false } = {}) {
  session.keyRetired = keyRetired;
  sessionStorage.removeItem(KEY);
  session.dispatchEvent(new Event("change"));
}

/** A template tag that percent-encodes ids: path`users/${id}`. */
export function path(strings, ...ids) {
  if (ids.some((id) => id === "." || id === "..")) {
    throw new Error("A browser cannot put the ids . and .. in an address.");
  }
  return String.raw(strings, ...ids.map(encodeURIComponent));
}

/** The address with those of the parameters that have a value. An array repeats its name. */
export function withQuery(address, parameters = {}) {
  const given = Object.entries(parameters)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${address}?${new URLSearchParams(given)}` : address;
}

export const get = (address, parameters) => send(withQuery(address, parameters));
/** As `get`, for figures that the server sums from every credited event. */
export const tally = (address, parameters) =>
  send(withQuery(address, parameters), { seconds: SECONDS.figures });
export const readiness = () => send("readyz", { seconds: SECONDS.health });

/** A question that has a body, and changes nothing. */
export const ask = (address, body) => send(address, { method: "POST", body });

/** As `get`, but null if there is no such thing. */
export function find(address, parameters) {
  return get(address, parameters).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

/** A write goes on when the operator leaves the view, but what was to follow it does not. */
const writing = (method) => async (address, body) => {
  const signal = visit();
  const answer = await send(address, {
    method,
    body,
    signal: null,
    seconds: SECONDS.write,
    late: UNCONFIRMED,
  });
  signal.throwIfAborted();
  return answer;
};
export const [post, put, remove] = ["POST", "PUT", "DELETE"].map(writing);

/** With XMLHttpRequest, because fetch does not report an upload's progress. */
export function upload(address, parameters, file, onProgress) {
  if (!file.size) return Promise.reject(new Error("This file is empty."));
  const request = new XMLHttpRequest();
  let timer;
  function wait() {
    clearTimeout(timer);
    timer = setTimeout(() => request.abort(), 1000 * SECONDS.write);
  }
  return new Promise((resolve, reject) => {
    request.open("POST", withQuery(address, parameters));
    request.setRequestHeader("Authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      wait();
      onProgress(loaded / (total || 1));
    };
    request.onabort = () => reject(new Problem(0, UNCONFIRMED));
    // The browser does not say whose fault it was, so ask the server whether it is there.
    request.onerror = () => readiness().then(() => reject(new Problem(0, UPLOAD_FAILED)), reject);
    request.onload = () =>
      request.status === 202 ? resolve(request.response) : reject(refusal(request.status, request.response));
    request.onloadend = () => clearTimeout(timer);
    request.send(file);
    wait();
  });
}

/** A plain link could not carry the key. */
export async function download(address, name) {
  const file = await send(address, { signal: null, read: (response) => response.blob() });
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function send(address, options = {}) {
  const { method, body, signal = visit(), seconds = SECONDS.read, late = SILENT } = options;
  const {
    key = sessionStorage.getItem(KEY),
    read = (response) => response.status !== 204 && response.json(),
  } = options;
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), 1000 * seconds);
  const response = await fetch(address, {
    method,
    body: JSON.stringify(body),
    headers: { Authorization: `Bearer ${key}`, ...(body && { "Content-Type": "application/json" }) },
    cache: "no-store",
    signal: AbortSignal.any([deadline.signal, signal].filter(Boolean)),
  }).catch(() => null);
  clearTimeout(timer);
  if (!response) throw deadline.signal.aborted ? new Problem(0, late) : new Problem(0);
  if (!response.ok) throw refusal(response.status, await response.json().catch(() => null));
  return read(response);
}

function refusal(status, body) {
  if (status === 401 && signedIn()) signOut({ keyRetired: true });
  return problemOf(status, body);
}
