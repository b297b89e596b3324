// Every erasure asks first, and ends with its receipt.

import { get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { BEYOND_REACH, COUNTS, label } from "./labels.js";
import { moment, number, t } from "./language.js";
import { redraw } from "./places.js";
import { badge, button, dialog, field, figures, form, submit } from "./widgets.js";

const POLL_MILLISECONDS = 2000;

/** `erase` gives the receipt. With `mustType`, that text has to be typed to go on. */
export function confirmErasure({ title, detail, mustType, erase, leaveFor }) {
  dialog(title, (close) =>
    form(
      "form.stack",
      async ({ typed }) => {
        if (typed !== mustType) throw new Error(t("That is not the same. Nothing was erased."));
        const receipt = await erase();
        close();
        if (leaveFor) location.replace(leaveFor);
        redraw();
        showReceipt(receipt);
      },
      h("p", detail, " ", t("This cannot be undone.")),
      mustType &&
        field(t("Type {text} to confirm", { text: mustType }), h("input", { name: "typed" })),
      h("div.buttons", button(t("Cancel"), close), submit(t("Erase"), "danger")),
    ),
  );
}

export const stateBadge = ({ state }) =>
  state === "scrubbed" ? badge(t("Scrubbed"), "good") : badge(t("Deleted"), "waiting");

export function countFigures(counts) {
  const found = Object.entries(counts).filter(([, count]) => count > 0);
  return figures(found.map(([name, count]) => [label(COUNTS, name), number(count)]));
}

/** Follows the receipt until it is scrubbed, for as long as the dialog is open. */
export function showReceipt(receipt) {
  const body = h("div.stack", describe(receipt));
  const element = dialog(t("Receipt"), (close) => [
    body,
    h(
      "div.buttons",
      button(t("Download"), () => download(receipt)),
      button(t("Close"), close),
    ),
  ]);
  const timer = setInterval(async () => {
    if (!element.open || receipt.state === "scrubbed") return clearInterval(timer);
    receipt = await get(path`v1/admin/erasures/${receipt.id}`).catch(() => receipt);
    if (receipt.state === "scrubbed") fill(body, describe(receipt));
  }, POLL_MILLISECONDS);
}

function describe(receipt) {
  const progress = receipt.scrubbed_at
    ? t("Since {time}, no file of memsvc's holds the data.", { time: moment(receipt.scrubbed_at) })
    : t("No route returns the data. The files will be scrubbed by {time}.", {
        time: moment(receipt.scrub_due_at),
      });
  return [
    h("p", stateBadge(receipt), " ", h("code", receipt.id)),
    h("p", progress),
    countFigures(receipt.counts),
    h("h3", t("Beyond reach")),
    h(
      "ul.muted",
      receipt.beyond_reach.map((place) => h("li", label(BEYOND_REACH, place))),
    ),
  ];
}

function download(receipt) {
  const file = new Blob([JSON.stringify(receipt, null, 2)], { type: "application/json" });
  const href = URL.createObjectURL(file);
  h("a", { href, download: `receipt-${receipt.id}.json` }).click();
  URL.revokeObjectURL(href);
}
