// The public API. Addresses are relative, so the dashboard also works behind a proxy's path prefix.

const KEY = "lacuna-admin-key";
const PATIENCE = 15_000; // milliseconds, for a read
const UPLOAD_FAILED = "The upload broke off: the server cannot be reached, or the file changed after you chose it.";

class Problem extends Error {
  /** A status of 0 means that no answer came. */
  constructor(status, detail) {
    super(detail ?? (status ? `The server answered ${status}.` : "The server cannot be reached."));
    this.status = status;
  }
}

/** The key lasts as long as the tab. `session` fires "change" when it is set or forgotten. */
export const session = Object.assign(new EventTarget(), { keyRetired: false });
export const signedIn = () => sessionStorage.getItem(KEY) !== null;

export async function signIn(key) {
  if (/[^ -~]/.test(key)) throw new Problem(401); // no header could carry it
  await send("admin/jobs?limit=1", {}, key);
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

export async function get(address, parameters) {
  return (await send(withQuery(address, parameters), { signal: AbortSignal.timeout(PATIENCE) })).json();
}

/** As `get`, but null if there is no such thing. */
export function find(address) {
  return get(address).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

export async function post(address, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await send(address, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** With XMLHttpRequest, because fetch does not report an upload's progress. */
export function upload(address, parameters, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", withQuery(address, parameters));
    request.setRequestHeader("Authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / (total || 1));
    request.onerror = () => reject(new Problem(0, UPLOAD_FAILED));
    request.onload = () =>
      request.status === 202 ? resolve(request.response) : reject(refusal(request.status, request.response));
    request.send(file);
  });
}

/** A plain link could not carry the key. The server's name for the file, if it gives one, has its format. */
export async function download(address, name) {
  const response = await send(address);
  name = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1] ?? name;
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function send(address, options = {}, key = sessionStorage.getItem(KEY)) {
  const headers = { ...options.headers, Authorization: `Bearer ${key}` };
  const response = await fetch(address, { ...options, headers, cache: "no-store" }).catch(() => null);
  if (response?.ok) return response;
  throw refusal(response?.status ?? 0, await response?.json().catch(() => null));
}

function refusal(status, body) {
  if (status === 401 && signedIn()) signOut({ keyRetired: true });
  return new Problem(status, body?.detail);
}
