// Values as JSON text. A number is never parsed, since JavaScript would round a large one.

import { faint, h, visible } from "./dom.js";
import { count } from "./format.js";

/** A list or an object that is longer than this gets a line for each item. */
const WIDTH = 72;

/** How many items are shown before the rest are asked for. */
const FIRST_ITEMS = 40;

/** Takes valid JSON with no spaces. A node is `{text, size}`, or `{open, close, items, size}` whose items may have a `name`. */
export function parse(json) {
  const tokens = json.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^"[\]{},:]+/g);
  let at = 0;
  function node() {
    const text = tokens[at++];
    const close = { "[": "]", "{": "}" }[text];
    if (!close) return { text, size: text.length };
    const group = { open: text, close, items: [], size: 2 };
    while (tokens[at] !== close) {
      const name = text === "{" ? tokens[at++] : undefined;
      const item = { name, ...node() };
      group.items.push(item);
      group.size += item.size + 2 + (name ? name.length + 2 : 0);
    }
    at++;
    return group;
  }
  return node();
}

/** Indented JSON to edit. What cannot be seen is escaped, which means the same. */
export function pretty({ text, open, close, items, size }, indent = "") {
  if (!items) return visible(text);
  const inner = indent + "  ";
  const parts = items.map((item) => (item.name ? `${visible(item.name)}: ` : "") + pretty(item, inner));
  return size <= WIDTH ? open + parts.join(", ") + close : `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${close}`;
}

/** `link(key)` gives the element for a reference, or nothing if the record has none to that key. */
export function render(node, link, isWhole) {
  const { text, open, close, items, size } = node;
  if (!items) return h(text.startsWith('"') ? "span.string" : /^[-\d]/.test(text) ? "span.digits" : "span.word", {}, text);
  const isReference = items.length === 1 && items[0].name === '"ref"' && items[0].text?.startsWith('"');
  const target = isReference && link(JSON.parse(items[0].text));
  if (target) return target;

  const item = (it) => [it.name && h("span.property", {}, it.name.slice(1, -1), ": "), render(it, link, isWhole)];
  const shown = isWhole ? items : items.slice(0, FIRST_ITEMS);
  const rest = shown.length < items.length && h("span.rest", {}, `… ${count(items.length - shown.length)} more`);
  if (size <= WIDTH || items.every((it) => !it.items && !it.name && it.size < 24)) {
    return h("span", {}, faint(open), shown.map((it, at) => [at > 0 && faint(", "), item(it)]), rest, faint(close));
  }
  return h("span", {}, faint(open), h("div.nested", {}, shown.map((it) => h("div", {}, item(it))), rest), faint(close));
}

/** Whether `render` leaves some of it out. */
export const isLong = ({ items = [] }) => items.length > FIRST_ITEMS || items.some(isLong);
