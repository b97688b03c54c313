// Addresses of pages. All that a page shows is in its address, after the `#`.

import { h } from "./dom.js";

/** Leaves out what is null or undefined. An empty text is a value: the public scope, or the root. */
export function query(params) {
  const pairs = params instanceof URLSearchParams ? [...params] : Object.entries(params);
  const text = new URLSearchParams(pairs.filter(([, value]) => value != null)).toString();
  return text && `?${text}`;
}

export const address = (page, params = {}) => `#/${page}${query(params)}`;

export function current() {
  const [, page, params] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page: page || "map", params: new URLSearchParams(params) };
}

export function go(page, params) {
  location.hash = address(page, params);
}

/** Changes the address without leaving the page, or adding to the history. */
export function remember(page, params) {
  history.replaceState(history.state, "", address(page, params));
}

export const entityLink = (key) => h("a.key", { href: address("entity", { key }) }, key);

export const listLink = (params, ...text) => h("a", { href: address("entities", params) }, ...text);

export function containerName({ scopeKey, containerId, partId }) {
  return (partId || containerId || "root") + (scopeKey && ` in ${scopeKey}`);
}

export function containerLink(place) {
  return listLink({ scope: place.scopeKey, container: place.containerId }, containerName(place));
}

export const rewindLink = (params, ...text) => h("a", { href: address("rewind", params) }, ...text);
