// The console's own addresses. They follow "#", so ids never reach a server's log.

import { path, withQuery } from "./api.js";

export const userPage = (user, tab = "sessions") => path`#/users/${user}/${tab}`;

export const sessionPage = (user, session, view = "messages", query = {}) =>
  withQuery(path`#/users/${user}/sessions/${session}/${view}`, query);

export function currentPlace() {
  const [steps, query] = location.hash.slice(2).split("?");
  const [section, user, tab, session, view] = steps.split("/").map(decodeURIComponent);
  return {
    section: section || "users",
    user,
    tab,
    session,
    view,
    query: new URLSearchParams(query),
  };
}

export const redraw = () => dispatchEvent(new Event("hashchange"));
