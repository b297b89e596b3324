// "Forget what I said about X": find the messages, choose among them, erase.

import { post, userUrl } from "../api.js";
import { h } from "../dom.js";
import { confirmErasure } from "../erasing.js";
import { label, ROLES } from "../labels.js";
import { moment, t } from "../language.js";
import { card, empty, field, form, load, prose, submit } from "../widgets.js";

const MOST_LISTED = 200;

export function forgetTab(user) {
  const url = `${userUrl(user)}/erasures`;
  const results = h("div.stack");
  const find = ({ phrase }) =>
    load(results, async () => choose(url, await post(`${url}/preview`, { phrase })));
  const phrase = h("input.wide", { name: "phrase", required: true });
  const controls = form(
    "form.controls",
    find,
    field(t("Messages that hold this phrase"), phrase),
    submit(t("Find")),
  );
  return [card(null, controls), results];
}

function choose(url, { messages, total }) {
  if (!total) return empty(t("Nothing was found."));
  const listed = messages.slice(0, MOST_LISTED);
  const line = ({ session, role, created_at, text }, index) =>
    h(
      "li",
      h(
        "label.choice",
        h("input", { type: "checkbox", name: index, checked: true }),
        h(
          "div",
          prose(text),
          h("div.meta", [session, label(ROLES, role), moment(created_at)].join(" · ")),
        ),
      ),
    );
  const erase = (ticked) => {
    const chosen = listed
      .filter((_, index) => index in ticked)
      .map(({ session, id }) => ({ session, id }));
    if (!chosen.length) throw new Error(t("No message is ticked."));
    confirmErasure({
      title: t("Erase messages ({n})", { n: chosen.length }),
      detail: t("Each goes whole, with the facts and summaries that were made from it."),
      erase: () => post(url, { messages: chosen }),
    });
  };
  return card(
    t("Showing {n} of {total}", { n: listed.length, total }),
    form(
      "form.stack",
      erase,
      h("ul.items", listed.map(line)),
      submit(t("Erase the ticked messages"), "caution"),
    ),
  );
}
