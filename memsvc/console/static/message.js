// One message, in any provider's form. Images and files are named, never fetched.

import { h } from "./dom.js";
import { label, ROLES } from "./labels.js";
import { moment, t } from "./language.js";
import { badge, folded, prose } from "./widgets.js";

export const asJson = (value) => h("div.code", prose(JSON.stringify(value, null, 2)));

export function messageCard(message, ...actions) {
  const role = roleOf(message);
  const name = message.role && message.name;
  return h(
    "article.message",
    { "data-role": role },
    h(
      "header",
      h("strong", label(ROLES, role)),
      name && h("span", String(name)),
      h("span.muted", message.seq && `#${message.seq} · ${moment(message.created_at)}`),
      h("span.actions", actions),
    ),
    message.role ? [content(message.content), content(message.tool_calls)] : block(message),
    message.metadata && folded(t("Metadata"), () => asJson(message.metadata)),
  );
}

/** A summary is lines under "## " headings. */
export function summaryText(text) {
  const line = (words) =>
    words.startsWith("## ") ? h("h4", words.slice(3)) : h("p", words.replace(/^- /, ""));
  return h("div.summary", text.split("\n").map(line));
}

function roleOf({ role, type, content }) {
  const isResult = (each) => each?.type === "tool_result";
  if (Array.isArray(content) && content.length && content.every(isResult)) return "tool";
  return role ?? (String(type).endsWith("_output") ? "tool" : "assistant");
}

function content(value) {
  if (Array.isArray(value)) return value.map(block);
  return value ? block(value) : null;
}

function block(value) {
  const text = typeof value === "string" ? value : value?.text;
  if (typeof text === "string") return prose(text);
  const type = String(value?.type);
  if (/image|audio|file|document/.test(type)) return h("div", badge(type));
  if (/thinking|reasoning/.test(type)) {
    return folded(t("Thinking"), () => content(value.thinking ?? value.summary));
  }
  if (/_result$|_output$/.test(type)) {
    return folded(t("Tool result"), () => content(value.content ?? value.output));
  }
  const tool = value?.name ?? value?.function?.name;
  return folded(tool ? t("Calls {tool}", { tool }) : type, () => asJson(value));
}
