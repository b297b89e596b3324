// Token counts, drawn in one colour for each part of a context.

import { h } from "./dom.js";
import { PARTS } from "./labels.js";
import { number } from "./language.js";

const partsOf = (tokens) => Object.keys(PARTS).filter((part) => tokens[part] > 0);

export const swatch = (part) => h(`i.swatch.part-${part}`);

/** One piece for each part, its `side` (width or height) a share of `whole`. */
export const segments = (tokens, whole, side) =>
  partsOf(tokens).map((part) =>
    h(`span.part-${part}`, {
      title: `${PARTS[part]}: ${number(tokens[part])}`,
      style: { [side]: `${(100 * tokens[part]) / whole}%` },
    }),
  );

export function legend(tokens, { counted }) {
  const entry = (part) =>
    h("li", swatch(part), PARTS[part], counted && h("b", number(tokens[part])));
  return h("ul.legend", partsOf(tokens).map(entry));
}
