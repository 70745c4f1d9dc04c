// Calls to the service. Addresses are relative, so the console also works under a proxy's prefix.

import { h, reload } from "./dom.js";
import { parse, parseReply, stringify } from "./json.js";

export const API = "api/v1/";
const TOKEN = "woodlot-csrf-token";

/** Something to tell the user, as opposed to a fault in the console. */
export class Problem extends Error {
  constructor(detail, status, code) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

let page = new AbortController();
let session;

/** Stops the calls of the page that is being left, and gives the next page's signal. */
export function leavePage() {
  page.abort();
  page = new AbortController();
  return page.signal;
}

/** Resolves after a while, unless the page is left first. */
export function pause(milliseconds) {
  const { signal } = page;
  return new Promise((resolve) => setTimeout(() => signal.aborted || resolve(), milliseconds));
}

async function send(method, url, { query = {}, body, headers, signal = page.signal } = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((v) => [name, v]));
  const search = pairs.length ? `?${new URLSearchParams(pairs)}` : "";
  headers = { "X-CSRF-Token": localStorage.getItem(TOKEN) ?? "", ...headers };
  if (body && !(body instanceof Blob)) {
    body = stringify(body);
    headers["Content-Type"] = "application/json";
  }
  const reply = await fetch(url + search, { method, body, headers, signal }).catch((error) => {
    throw signal.aborted
      ? error
      : new Problem("Woodlot does not answer. Check that it is running, and try again.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && session?.scope) reload(); // The key was revoked: back to the sign-in.
  const { detail, code } = await reply.json().catch(() => ({}));
  throw new Problem(detail ?? `The server answered with status ${reply.status}.`, reply.status, code);
}

const json = async (...call) => parseReply(await (await send(...call)).text());

export const api = {
  session: async () => (session = await json("GET", "session")),
  readiness: () => json("GET", "health/ready"),
  document: () => json("GET", "openapi.json"),
  get: (path, query) => json("GET", API + path, { query }),
  post: (path, body, query) => json("POST", API + path, { body, query }),
  put: (path, body) => json("PUT", API + path, { body }),
  delete: (path) => send("DELETE", API + path),

  /** Like `get`, with each number as it was written. */
  getWritten: async (path, query) => parse(await (await send("GET", API + path, { query })).text()),

  /** Every item of a list. */
  async all(path, get = api.get, cursor = null) {
    const { items, next } = await get(path, { limit: 1000, cursor });
    return next ? items.concat(await api.all(path, get, next)) : items;
  },

  upload(file, options) {
    // Or the browser's own guess, such as multipart/related, could change how the body is read.
    const body = file.slice(0, file.size, "application/octet-stream");
    return api.post("datasets", body, { name: file.name, ...options });
  },

  /** A link cannot send the CSRF token, so the file is fetched and then handed to the browser. */
  async download(path, query) {
    const reply = await send("GET", API + path, { query, signal: new AbortController().signal });
    const [, download] = reply.headers.get("Content-Disposition").match(/filename="(.+)"/);
    const href = URL.createObjectURL(await reply.blob());
    h("a", { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  },

  /** Server-sent events, read by hand because EventSource cannot send the token either. */
  async *events(path) {
    const reader = (await send("GET", API + path)).body.pipeThrough(new TextDecoderStream()).getReader();
    const read = () =>
      reader.read().catch((error) => {
        throw error.name === "AbortError" ? error : new Problem("The connection to Woodlot was lost.");
      });
    for (let rest = "", piece; !(piece = await read()).done;) {
      const lines = (rest + piece.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
    }
  },
};

export const usesKeys = () => session.uses_keys;
export const isAdmin = () => session.scope === "admin";

export async function signIn(key) {
  // A header holds bytes, and the server compares those of UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key.trim()));
  const reply = await json("POST", "session", { headers: { Authorization: `Bearer ${bytes}` } });
  localStorage.setItem(TOKEN, reply.csrf_token);
}

export const signOut = () => send("DELETE", "session").finally(() => localStorage.removeItem(TOKEN));
