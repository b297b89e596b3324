// The REST routes, called with the admin key. The key lasts as long as the tab.

import { t } from "./language.js";

const KEY = "memsvc.key";

export const isSignedIn = () => sessionStorage.getItem(KEY) !== null;

export async function signIn(key) {
  if (/[^\x20-\x7e]/.test(key)) throw new Error(t("This is not an admin key."));
  const response = await send("GET", "v1/admin/policy", undefined, key);
  if ([401, 403].includes(response.status)) throw new Error(t("This is not an admin key."));
  await read(response);
  sessionStorage.setItem(KEY, key);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** A template tag that encodes each id: path`v1/users/${user}`. */
export const path = (strings, ...ids) => String.raw(strings, ...ids.map(encodeURIComponent));

export function withQuery(url, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${url}?${new URLSearchParams(given)}` : url;
}

export const userUrl = (user) => path`v1/users/${user}`;
export const sessionUrl = (user, session) => path`v1/users/${user}/sessions/${session}`;

export const get = (url, query) => call("GET", withQuery(url, query));
export const remove = (url, query) => call("DELETE", withQuery(url, query));
export const post = (url, body) => call("POST", url, body);
export const put = (url, body) => call("PUT", url, body);

async function call(method, url, body) {
  const response = await send(method, url, body, sessionStorage.getItem(KEY));
  if (response.status === 401) signOut();
  return read(response);
}

async function send(method, url, body, key) {
  try {
    return await fetch(url, {
      method,
      headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      // The browser's disk cache is beyond an erasure's reach.
      cache: "no-store",
    });
  } catch {
    throw new Error(t("The server cannot be reached."));
  }
}

async function read(response) {
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `HTTP ${response.status}`);
}
