// A dry run of the context route: it stores nothing, not even the message that is typed here.

import { get, post, sessionUrl } from "../api.js";
import { h } from "../dom.js";
import { EDITS, FACT_KINDS, label, ORIGINS, PARTS, ROLES, STRATEGIES } from "../labels.js";
import { localNow, moment, number, t } from "../language.js";
import { asJson, messageCard, summaryText } from "../message.js";
import { sessionPage } from "../places.js";
import { legend, segments, swatch } from "../tokens.js";
import {
  badge,
  card,
  field,
  folded,
  form,
  load,
  prose,
  row,
  select,
  submit,
  table,
  warnings,
} from "../widgets.js";

const RECENT_SHOWN = 6;

export async function contextTab({ user, session }) {
  const url = sessionUrl(user, session);
  const newest = (list, limit) => get(`${url}/${list}`, { order: "newest", limit });
  const [policy, { messages }, { contexts }] = await Promise.all([
    get("v1/admin/policy"),
    newest("messages", RECENT_SHOWN),
    newest("contexts", 1),
  ]);
  // As the app last asked, so that the preview shows what the app would get.
  const { budget_tokens, strategy } = contexts[0] ?? policy.context;

  const result = h("div.stack");
  const preview = ({ text, system, budget, strategy }) =>
    load(result, async () => {
      const context = await post(`${url}/context`, {
        dry_run: true,
        format: messages[0]?.format,
        messages: text ? [{ role: "user", content: text }] : [],
        system: system || undefined,
        budget_tokens: Number(budget),
        strategy,
        now: localNow(),
      });
      return describe(user, context, Number(budget), messages.toReversed());
    });
  preview({ budget: budget_tokens, strategy });
  const budget = h("input", {
    name: "budget",
    type: "number",
    min: 1,
    value: budget_tokens,
    required: true,
  });
  const controls = form(
    "form.controls",
    preview,
    field(t("Next user message (not stored)"), h("input.wide", { name: "text" })),
    field(t("System prompt"), h("textarea", { name: "system", rows: 1 })),
    field(t("Budget"), budget),
    field(t("Strategy"), select("strategy", STRATEGIES, strategy)),
    submit(t("Preview")),
  );
  return [card(null, controls), result];
}

function describe(user, { tokens, parts, edits, request, warnings: notes }, budget, latest) {
  const part = (name, ...content) => card([swatch(name), PARTS[name]], content);
  const recentIds = new Set(parts.recent);
  const recent = latest.filter((message) => recentIds.has(message.id));
  return [
    warnings(notes),
    card(
      t("{total} of {budget} tokens", { total: tokens.total, budget }),
      h("div.budget", segments(tokens, budget, "width")),
      legend(tokens, { counted: true }),
    ),
    h(
      "div.columns",
      h(
        "div.stack",
        parts.facts.length > 0 && part("facts", h("ul.items", parts.facts.map(fact))),
        parts.summary && part("summary", summaryText(parts.summary.text)),
        edits.length > 0 && card(t("Edits"), editTable(edits)),
      ),
      h(
        "div.stack",
        parts.snippets.length > 0 &&
          part(
            "snippets",
            h(
              "ul.items",
              parts.snippets.map((each) => snippet(user, each)),
            ),
          ),
        part(
          "recent",
          h(
            "p.muted",
            t("Messages sent as they are: {n}. The last of them:", { n: recentIds.size }),
          ),
          recent.map((message) => messageCard(message)),
        ),
      ),
    ),
    card(
      null,
      folded(t("The request as it would be sent"), () => asJson(request)),
    ),
  ];
}

const fact = ({ key, kind, value, origin }) =>
  h(
    "li",
    prose(value),
    h(
      "div.meta",
      badge(label(FACT_KINDS, kind)),
      label(ORIGINS, origin),
      origin === "app" && h("code", key),
    ),
  );

const snippet = (user, { session, role, text, created_at, score }) =>
  h(
    "li",
    prose(text),
    h(
      "div.meta",
      h("a", { href: sessionPage(user, session) }, session),
      [
        label(ROLES, role),
        moment(created_at),
        t("Score {score}", { score: score.toFixed(2) }),
      ].join(" · "),
    ),
  );

const editTable = (edits) =>
  table(
    [t("Change"), t("Count"), t("Tokens")],
    edits.map(({ type, count, tokens_before, tokens_after }) =>
      row(label(EDITS, type), number(count), `${number(tokens_before)} → ${number(tokens_after)}`),
    ),
  );
