// Makes elements. Text only ever becomes a text node, with what cannot be seen spelled out.

const HIDDEN = /([\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\u00ad\u200b\u2060-\u2064\ufeff])/gu;

/** As JSON would escape it. */
const escape = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");

/** For where there can be no markup: titles, options, the canvas. */
export const visible = (text) => String(text).replace(HIDDEN, escape);

function nodes(child) {
  if (child == null || child === false || child === "") return [];
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return String(child).split(HIDDEN).flatMap((part, at) => {
    if (at % 2 === 0) return part ? [new Text(part)] : [];
    return h("span.escape", {}, escape(part));
  });
}

/** `h("a.key", {href, onclick}, "text")`. Properties that start with `--` are for the style sheet. */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element[name] = value;
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : visible(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

const HANDLERS = ["onclick", "onchange", "onkeydown"];

/** Gives an element new children, and keeps those that are alike, so focus and selection survive a refresh. */
export function fill(parent, ...children) {
  morphChildren(parent, nodes(children));
}

function morphChildren(parent, fresh) {
  const old = [...parent.childNodes];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, at) => (old[at] ? morph(old[at], node) : parent.append(node)));
}

function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.className !== fresh.className) return old.replaceWith(fresh);
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value == null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  // Whoever made such an element fills it.
  if (old.hasAttribute("data-kept")) return;
  const { selectedIndex, checked } = fresh;
  morphChildren(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && old.selectedIndex !== selectedIndex) old.selectedIndex = selectedIndex;
  if (old instanceof HTMLInputElement) old.checked = checked;
}

export const swatch = (colour) => h("i.swatch", { "--colour": `var(--c${colour})` });

export const faint = (text) => h("span.faint", {}, text);

export const notice = (title, ...text) => h("div.notice", {}, h("h2", {}, title), h("p", {}, ...text));

export const fault = (text) => h("p.fault", { role: "alert" }, text);

export const card = (title, ...body) => h("section.card", {}, h("h2", {}, title), ...body);

export const tile = (label, value, note) => h("div.tile", {}, h("small", {}, label), h("b", {}, value), h("small", {}, note));

/** A heading that ends in `#` is that of a column of numbers. */
export function table(headings, rows) {
  const kinds = headings.map((heading) => (heading.endsWith("#") ? ".number" : ""));
  const head = h("tr", {}, headings.map((heading, at) => h("th" + kinds[at], {}, heading.replace(/#$/, ""))));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, at) => h("td" + kinds[at], {}, cell))));
  return h("div.scroller", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** `options` are pairs of a value and its label. */
export function select(label, options, chosen, choose) {
  const onchange = (event) => choose(options[event.target.selectedIndex][0]);
  const element = h("select", { "aria-label": label, onchange }, options.map(([, text]) => h("option", {}, visible(text))));
  element.selectedIndex = options.findIndex(([value]) => value === chosen);
  return element;
}
