// The preview of a rewind. Its parameters are the options of `everstate rewind`.

import { get } from "../api.js";
import { card, faint, fault, fill, h, notice, table, tile } from "../dom.js";
import { count, counted, time } from "../format.js";
import { entityLink, go } from "../links.js";
import { changeList } from "./past.js";

const FIELDS = [["to", "Back to: a point, a name, or 10m ago"], ["key", "Add a key"], ["container", "Add a chunk, as c/0/0/1"], ["prefab", "Prefab"], ["where", "Add a condition"]];

/** Quotes a word for a POSIX shell. */
const quote = (word) => (/^[\w:./=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

export default function page(root, params, signal) {
  const result = h("div.results");
  let isAsked = false;

  function change(edit) {
    const next = new URLSearchParams(params);
    edit(next);
    go("rewind", next);
  }

  function field([name, label]) {
    const isSingle = name === "to" || name === "prefab";
    const onchange = ({ target: { value } }) => change((next) => (value ? next[isSingle ? "set" : "append"](name, value) : isSingle && next.delete(name)));
    return h("input", { "aria-label": label, placeholder: label, value: isSingle && params.get(name), spellcheck: "false", onchange });
  }

  function chip([name, value]) {
    const onclick = () => change((next) => next.delete(name, value));
    return h("button.chip", { onclick, "aria-label": `Remove ${name} ${value}` }, faint(name), value || "''", faint("×"));
  }

  function command(point) {
    const option = ([name, value]) => (name === "deleted" ? "--deleted" : `--${name}=${quote(value)}`);
    const options = [...params].filter(([name]) => name !== "to").map(option);
    return ["everstate rewind STORE --to", point, ...options, "--apply"].join(" ");
  }

  function show({ point, at, revived, changed, deleted, edits, imbalances, sparedPlayers }) {
    const total = revived + changed + deleted;
    if (!total) return notice("Nothing would change", `What is chosen is as it was at point ${point}, ${time(at)}.`);
    const row = ({ key, prefab, change, changes }) => [entityLink(key), faint(prefab), { revived: "Comes back", deleted: "Is deleted" }[change] ?? changeList(changes)];
    return [
      h("div.tiles", {}, tile("Back to", `Point ${point}`, time(at)), tile("Come back", count(revived)), tile("Change", count(changed)), tile("Are deleted", count(deleted))),
      imbalances.map((text) => fault(`It is refused, since ${text}. Add the other side by its key, or use --force.`)),
      sparedPlayers > 0 && h("p.faint", {}, `${counted(sparedPlayers, "player")} in that place would be left out. A key takes one along.`),
      card("To apply it", h("p", {}, h("code.command", {}, command(point)))),
      card(["Entities", total > edits.length && h("small", {}, `The first ${edits.length} of ${count(total)}`)], table(["Key", "Prefab", "What happens"], edits.map(row))),
    ];
  }

  const onchange = ({ target }) => change((next) => (target.checked ? next.set("deleted", "1") : next.delete("deleted")));
  fill(root,
    h("h1", {}, "Preview of a rewind", h("small", {}, "Nothing is changed from here")),
    h("div.filters", {}, FIELDS.map(field), h("label.check", {}, h("input", { type: "checkbox", checked: params.has("deleted"), onchange }), "Only what was deleted")),
    h("div.chips", {}, [...params].filter(([name]) => ["key", "scope", "container", "where"].includes(name)).map(chip)),
    result,
  );

  return {
    title: "Rewind",
    async refresh() {
      if (isAsked || !params.has("to")) return;
      isAsked = true;
      fill(result, h("p.faint", {}, "Comparing…"));
      fill(result, await get("rewind", params, signal).then(show, (error) => fault(error.message)));
    },
  };
}
