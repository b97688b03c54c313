// Search, filters and the list that they give.

import { get } from "../api.js";
import { faint, fault, fill, h, notice, select, table } from "../dom.js";
import { bytes, count, entities, kindName, scopeName, time } from "../format.js";
import { address, containerLink, entityLink, go } from "../links.js";

/** The filters that links set, which have no control of their own. */
const CHIPS = {
  where: "Where",
  container: "In container",
  area: "On the map of",
  carrier: "Carried by",
  parent: "Part of",
  refersTo: "Refers to",
  prefab: "Prefab",
  layout: "Layout",
  savedBy: "Saved by",
};

const PAGE = 50;

function place(row) {
  if (row.parentKey) return [faint("part of "), entityLink(row.parentKey)];
  return row.carrierKey ? [faint("in "), entityLink(row.carrierKey)] : containerLink(row);
}

function preview(values) {
  return h("div.preview", {}, values.map(([name, json]) => h("span", {}, faint(name), " ", json)));
}

export const identity = (row) => [entityLink(row.key), row.owned && h("span.badge", {}, "player"), row.name && h("div.name", {}, row.name)];

export const kind = (row) => h("div.kind", { title: row.kind }, row.kind || faint("none"));

export default function page(root, params, signal) {
  const [controls, chips, heading, results, footer] = ["div.controls", "div.chips", "h1", "div", "footer"].map((it) => h(it));
  const condition = h("input.condition", {
    placeholder: "Where, such as Purse.coins > 100",
    "aria-label": "A condition on a value",
    spellcheck: "false",
    onkeydown: ({ key }) => key === "Enter" && condition.value.trim() && addCondition(condition.value.trim()),
  });
  const complaint = h("div");
  root.append(heading, h("div.filters", {}, controls, condition), complaint, chips, results, footer);

  function changed(change) {
    const copy = new URLSearchParams(params);
    change(copy);
    return copy;
  }

  const choose = (name) => (value) => go("entities", changed((it) => (value == null ? it.delete(name) : it.set(name, value))));

  async function addCondition(text) {
    try {
      await get("entities", { where: text, layout: "" }, signal);
      go("entities", changed((it) => it.append("where", text)));
    } catch (error) {
      fill(complaint, fault(error.message));
    }
  }

  function showControls({ kinds, scopes, components }) {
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

  fill(chips, [...params].filter(([name]) => Object.hasOwn(CHIPS, name)).map(([name, value]) => {
    const href = address("entities", changed((it) => it.delete(name, value)));
    const text = value || ({ container: "root", area: scopeName(params.get("scope")) }[name] ?? "none");
    return h("a.chip", { href, title: "Remove this filter" }, faint(CHIPS[name]), h("code", {}, text), "×");
  }));

  const rows = [];
  let next = null;

  /** A condition is tested on each record, so the server goes a stretch at a time. */
  async function load() {
    const wanted = rows.length + PAGE;
    fill(footer, faint("Searching…"));
    for (;;) {
      const found = await get("entities", changed((it) => next != null && it.set("after", next)), signal);
      rows.push(...found.rows);
      next = found.next;
      const isDone = next == null || rows.length >= wanted;
      showRows(found, isDone);
      if (isDone) return;
    }
  }

  function showRows({ candidates, done }, isDone) {
    const total = next == null ? entities(rows.length) : params.has("where") ? `${entities(rows.length)} so far` : entities(candidates);
    fill(heading, total);
    const cells = (row) => [identity(row), kind(row), place(row), preview(row.values), bytes(row.size), h("time", {}, time(row.savedAt))];
    if (rows.length) {
      fill(results, h("section.card.list", {}, table(["Key", "Prefab or components", "Place", "Values", "State#", "Saved#"], rows.map(cells))));
    } else if (isDone && params.size) {
      fill(results, notice("Nothing matches", h("a", { href: address("entities") }, "Clear the search and the filters")));
    } else if (isDone) {
      fill(results, notice("This world has no records", "They will show here once the game has saved some."));
    }
    const more = () => load().catch((error) => fill(footer, fault(error.message)));
    const progress = [h("progress", { max: candidates, value: done }), faint(`${count(done)} of ${count(candidates)} looked at`)];
    fill(footer, isDone ? next != null && h("button", { onclick: more }, "Show more") : progress);
  }

  fill(heading, "Entities");
  showControls({ kinds: [], scopes: [], components: [] });
  let isLoaded = false;
  return {
    title: "Entities",
    // A list that changed under the pointer would be hard to use, so only an empty one is tried again.
    async refresh(_, isChanged) {
      if (isLoaded && (rows.length || !isChanged || params.has("where"))) return;
      const choices = get("choices", {}, signal).then(showControls);
      try {
        await Promise.all([choices, load()]);
      } catch (error) {
        fill(footer);
        if (error.status !== 400) throw error;
        fill(complaint, fault(error.message));
      }
      isLoaded = true;
    },
  };
}
