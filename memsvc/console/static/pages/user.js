import { get, path, remove, userUrl } from "../api.js";
import { h } from "../dom.js";
import { confirmErasure } from "../erasing.js";
import { moment, number, t } from "../language.js";
import { sessionPage, userPage } from "../places.js";
import { button, card, later, paged, row, table, tabs } from "../widgets.js";
import { factsTab } from "./facts.js";
import { forgetTab } from "./forget.js";
import { searchTab } from "./search.js";
import { sessionView } from "./session.js";

const TABS = {
  sessions: t("Sessions"),
  facts: t("Facts"),
  search: t("Search"),
  forget: t("Forget"),
};
const VIEWS = { sessions: sessionsTab, facts: factsTab, search: searchTab, forget: forgetTab };

export function userView(place) {
  if (place.session) return sessionView(place);
  const { user } = place;
  const tab = Object.hasOwn(TABS, place.tab) ? place.tab : "sessions";
  return [
    h(
      "div.heading",
      h("h1", user),
      button(t("Erase user"), () => eraseUser(user), "caution"),
    ),
    tabs(TABS, tab, (name) => userPage(user, name)),
    later(() => VIEWS[tab](user)),
  ];
}

async function sessionsTab(user) {
  const line = (session) =>
    row(
      h("a", { href: sessionPage(user, session.id) }, session.id),
      number(session.messages),
      number(session.tokens),
      moment(session.started_at),
      moment(session.last_message_at),
    );
  const fetchPage = async (cursor) => {
    const page = await get(`${userUrl(user)}/sessions`, { order: "newest", limit: 50, cursor });
    return [page.sessions.map(line), page.next];
  };
  const headings = [t("Session"), t("Messages"), t("Tokens"), t("Started"), t("Last message")];
  return card(null, await paged(table(headings, []), fetchPage, t("This user has no sessions.")));
}

function eraseUser(user) {
  confirmErasure({
    title: t("Erase user"),
    detail: t("All of this user's messages, facts and summaries go, even under a legal hold."),
    mustType: user,
    erase: () => remove(path`v1/admin/users/${user}`),
    leaveFor: "#/users",
  });
}
