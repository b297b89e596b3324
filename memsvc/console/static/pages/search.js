import { post, userUrl } from "../api.js";
import { h } from "../dom.js";
import { label, ROLES, SIGNALS } from "../labels.js";
import { localNow, moment, t } from "../language.js";
import { sessionPage } from "../places.js";
import { card, empty, field, form, load, prose, select, submit, warnings } from "../widgets.js";

const MARGIN_CHARACTERS = 120;
const SMALLEST_SHOWN = 0.005;

export function searchTab(user) {
  const results = h("div.stack");
  const search = ({ query, role, k }) =>
    load(results, async () => {
      const request = { query, role: role || null, k: Number(k), now: localNow(), explain: true };
      return describe(user, await post(`${userUrl(user)}/search`, request));
    });
  const controls = form(
    "form.controls",
    search,
    field(t("Query"), h("input.wide", { name: "query", required: true })),
    field(t("Speaker"), select("role", { "": t("Anyone"), ...ROLES })),
    field(
      t("Results"),
      h("input", { name: "k", type: "number", min: 1, value: 10, required: true }),
    ),
    submit(t("Search")),
  );
  return [card(null, controls), results];
}

function describe(user, { results, pending }) {
  // One scale for all results, so that their bars can be compared.
  const scale = Math.max(...results.flatMap(({ signals }) => Object.values(signals).map(Math.abs)));
  return [
    pending > 0 && warnings([t("Chunks that only keywords can find as yet: {n}", { n: pending })]),
    results.length
      ? results.map((result) => hit(user, result, scale))
      : empty(t("Nothing was found.")),
  ];
}

function hit(user, result, scale) {
  const href = sessionPage(user, result.session, "messages", { at: result.seq });
  const speaker = result.name ?? label(ROLES, result.role);
  return h(
    "section.card.hit",
    h(
      "div.stack",
      h("div.meta", h("a", { href }, result.session), `${speaker} · ${moment(result.created_at)}`),
      excerpt(result),
    ),
    explanation(result, scale),
  );
}

function excerpt({ text, span: [start, stop] }) {
  // The span counts code points, and a string's own indexes do not.
  const points = Array.from(text);
  if (stop - start === points.length) return prose(text);
  const [from, to] = [Math.max(start - MARGIN_CHARACTERS, 0), stop + MARGIN_CHARACTERS];
  const slice = (...bounds) => points.slice(...bounds).join("");
  const around = [slice(from, start), h("mark", slice(start, stop)), slice(stop, to)];
  return h("div.prose", from > 0 && "…", around, to < points.length && "…");
}

function explanation({ score, signals }, scale) {
  const line = ([name, value]) => [
    h("span", label(SIGNALS, name)),
    h(value < 0 ? "i.against" : "i", { style: { width: `${(100 * Math.abs(value)) / scale}%` } }),
    h("span.amount", `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`),
  ];
  const shown = Object.entries(signals).filter(([, value]) => Math.abs(value) >= SMALLEST_SHOWN);
  return h(
    "div.signals",
    [h("b", t("Score")), h("span"), h("b.amount", score.toFixed(2))],
    shown.sort((a, b) => b[1] - a[1]).map(line),
  );
}
