// Search, filters and the list that they give.

import { get } from "../api.js";
import { faint, fault, fill, h, notice, select, table } from "../dom.js";
import { ago, bytes, count, entities, kindName, scopeName, time } from "../format.js";
import { address, containerLink, entityLink, go } from "../links.js";
import { conditionField } from "./condition.js";

/** The filters that links set, which have no control of their own. */
const CHIPS = {
  where: "Where",
  container: "In container",
  within: "With cargo, in container",
  area: "On the map of",
  placed: "Position",
  carrier: "Carried by",
  parent: "Part of",
  refersTo: "Refers to",
  prefab: "Prefab",
  layout: "Layout",
  savedBy: "Saved by",
};

/** What a chip shows in place of a value that says nothing by itself. */
const chipText = (name, value, params) => (name === "placed" ? "known" : value || ({ container: "root", within: "root", area: scopeName(params.get("scope")) }[name] ?? "none"));

const PAGE = 50;

/** An empty list says how old the index is, if that is older than this many milliseconds. */
const STALE = 5000;

function place(row) {
  if (row.parentKey) return [faint("part of "), entityLink(row.parentKey)];
  return row.carrierKey ? [faint("in "), entityLink(row.carrierKey)] : containerLink(row);
}

function preview(values) {
  return h("div.preview", {}, values.map(([name, json]) => h("span", {}, faint(name), " ", json)));
}

export const identity = (row) => [entityLink(row.key), row.owned && h("span.badge", {}, "player"), row.name && h("div.name", {}, row.name)];

export const kind = (row) => h("div.kind", { title: row.kind }, row.kind || faint("none"));

export default function page(root, params, signal, state) {
  const [controls, chips, heading, results, footer] = ["div.controls", "div.chips", "h1", "div", "footer"].map((name) => h(name));
  const condition = conditionField((text) => go("entities", changed((copy) => copy.append("where", text))), signal);
  root.append(heading, h("div.filters", {}, controls, condition.input), condition.complaint, chips, results, footer);

  let choices = { kinds: [], scopes: [], components: [] };
  /** The rows so far, the key that the next ones come after, and the server's counts. */
  let list;
  let status, loading, loaded, isLoading, hasFailed;

  function changed(change) {
    const copy = new URLSearchParams(params);
    change(copy);
    return copy;
  }

  const choose = (name) => (value) => go("entities", changed((it) => (value == null ? it.delete(name) : it.set(name, value))));

  function showControls() {
    const { kinds, scopes, components } = choices;
    const menu = (name, all, options) => {
      const chosen = params.get(name);
      const unlisted = chosen != null && !options.some(([value]) => value === chosen);
      return select(all, [[null, all], ...options, ...(unlisted ? [[chosen, chosen]] : [])], chosen, choose(name));
    };
    const box = (name, label) => {
      const onchange = ({ target }) => choose(name)(target.checked ? "1" : null);
      return h("label.check", {}, h("input", { type: "checkbox", checked: params.has(name), onchange }), label);
    };
    fill(
      controls,
      menu("kind", "Any prefab", kinds.map(({ id, label }) => [id, kindName(label)])),
      menu("component", "Any component", components.map((it) => [it, it])),
      menu("scope", "Any scope", scopes.map((it) => [it, scopeName(it)])),
      box("owned", "Players"),
      box("unplaced", "Not on the map"),
    );
  }

  function showChips() {
    fill(chips, [...params].filter(([name]) => Object.hasOwn(CHIPS, name)).map(([name, value]) => {
      const href = address("entities", changed((copy) => copy.delete(name, value)));
      return h("a.chip", { href, title: "Remove this filter" }, faint(CHIPS[name]), h("code", {}, chipText(name, value, params)), "×");
    }));
  }

  /** Goes on from `start` until there are `wanted` rows. A quiet load leaves the list as it is until it has them all. */
  function load(start, wanted, isQuiet) {
    loading?.abort();
    loading = new AbortController();
    const needed = AbortSignal.any([signal, loading.signal]);
    [isLoading, hasFailed] = [true, false];
    if (!isQuiet) fill(footer, faint("Searching…"));
    loaded = search(start, wanted, isQuiet, needed).catch((error) => {
      if (needed.aborted) return;
      hasFailed = error.status !== 400;
      if (!list?.rows.length) fill(heading, "Entities"), fill(results);
      fill(footer, fault(error.message));
    }).finally(() => needed.aborted || (isLoading = false));
  }

  /** A condition is tested on each record, so the server goes a stretch at a time. */
  async function search(sofar, wanted, isQuiet, needed) {
    for (let isDone = false; !isDone; ) {
      const found = await get("entities", changed((copy) => sofar?.next != null && copy.set("after", sofar.next)), needed);
      sofar = { ...found, rows: [...(sofar?.rows ?? []), ...found.rows], doubts: [] };
      isDone = found.next == null || sofar.rows.length >= wanted;
      if (isDone && !sofar.rows.length && params.has("where")) sofar.doubts = await get("doubts", params, needed);
      needed.throwIfAborted();
      if (isDone || !isQuiet) (list = sofar), showRows(isDone);
    }
  }

  const focusedLink = () => (results.contains(document.activeElement) ? document.activeElement.closest("tr")?.querySelector("a").href : null);

  function focusRow(href) {
    if (!href || focusedLink() === href) return;
    [...results.querySelectorAll("tbody tr > :first-child a")].find((link) => link.href === href)?.focus({ preventScroll: true });
  }

  function emptiness() {
    const clear = h("a", { href: address("entities") }, "Clear the search and the filters");
    if (list.doubts.length) return [list.doubts.map((doubt) => fault(doubt.message)), notice("No record can meet this condition", clear)];
    if (!params.size) return notice("This world has no records", "They will show here once the game has saved some.");
    const scope = params.has("search") && "A search looks at keys and names. For any other value, write a condition such as Bag.items ~ sword. ";
    const age = status?.ageMs > STALE && `This is the world as of ${ago(status.ageMs)}. `;
    return notice("Nothing matches", scope, age, clear);
  }

  function showRows(isDone) {
    const { rows, next, candidates, done, doubts } = list;
    const total = next == null ? entities(rows.length) : params.has("where") ? `${entities(rows.length)} so far` : entities(candidates);
    fill(heading, doubts.length ? "Entities" : total);
    const cells = (row) => [identity(row), kind(row), place(row), preview(row.values), bytes(row.size), h("time", {}, time(row.savedAt))];
    const focused = focusedLink();
    fill(results, rows.length ? h("section.card.list", {}, table(["Key", "Prefab or components", "Place", "Values", "State#", "Saved#"], rows.map(cells))) : isDone && emptiness());
    focusRow(focused);
    const progress = [h("progress", { max: candidates, value: done }), faint(`${count(done)} of ${count(candidates)} looked at`)];
    fill(footer, isDone ? next != null && h("button", { onclick: () => load(list, rows.length + PAGE) }, "Show more") : progress);
  }

  /** A list that is returned to is shown at once as it was, and then read again for what has been edited since. */
  function update(wanted, state) {
    [params, list] = [wanted, state?.list];
    choices = state?.choices ?? choices;
    showControls();
    showChips();
    if (list) showRows(true), focusRow(state.focused);
    load(null, Math.max(PAGE, list?.rows.length ?? 0), Boolean(list));
  }

  fill(heading, "Entities");
  condition.input.value = state?.draft ?? "";
  update(params, state);
  let hasChoices = false;
  return {
    title: "Entities",
    update,
    loaded: () => loaded,
    save: () => ({ list, choices, draft: condition.input.value, focused: focusedLink() }),
    async refresh(latest, isChanged) {
      status = latest;
      // A list that changed under the pointer would be hard to use, so only an empty one is tried again.
      const isWorthRetrying = hasFailed || (isChanged && list?.rows.length === 0 && !params.has("where"));
      if (isWorthRetrying && !isLoading) load(null, Math.max(PAGE, list?.rows.length ?? 0), true);
      if (hasChoices && !(isChanged && isWorthRetrying)) return;
      choices = await get("choices", {}, signal);
      hasChoices = true;
      showControls();
    },
  };
}
