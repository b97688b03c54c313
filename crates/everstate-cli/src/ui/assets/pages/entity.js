// One entity: its values, its record, and the entities around it.

import { get } from "../api.js";
import { card, faint, fault, fill, h, notice, table } from "../dom.js";
import { bytes, count, entities, hasHistory, point, scopeName, time, workerName } from "../format.js";
import { isLong, parse, render } from "../json.js";
import { address, containerLink, entityLink, listLink } from "../links.js";
import { editor } from "./editor.js";
import { identity, kind } from "./entities.js";
import { past } from "./past.js";

/** The filter that finds each sort of relative, and its heading. */
const RELATIVES = [["carrier", "Cargo"], ["parent", "Parts"], ["refersTo", "Referred to by"]];

const SHOWN_RELATIVES = 12;

/** How long the badge of a save is shown, in milliseconds. */
const BADGE_TIME = 5000;

export default function page(root, params, signal) {
  const key = params.get("key") ?? "";
  /** The entries that are shown in full. */
  const expanded = new Set();
  let entity, readOnly;
  /** The open editor, and the last change that this page has saved. */
  let editing, saved;
  /** Counts the saves, so that an answer which was asked for before one is not shown after it. */
  let saves = 0;
  let relatives = [];
  let isPastOld = false;
  const history = past(key, signal, () => (entity ? draw() : entity === null && drawMissing()));

  function link(target) {
    if (target === "") return h("span.badge.bad", {}, "dead or unsaved");
    if (!Object.hasOwn(entity.links, target)) return null;
    const label = entity.links[target];
    return h("span.target", {}, entityLink(target), label == null ? h("span.badge.bad", {}, "no record") : label && faint(` ${label}`));
  }

  function edit(entry) {
    [editing, saved] = [editor(key, entry, signal, (change) => closeEditor(entry.name, change)), null];
    draw();
    editing.focus();
    editing.select();
  }

  function closeEditor(name, change) {
    editing = null;
    if (change) {
      const mine = (saved = { name, ...change, isNew: true });
      saves++;
      entity.entries = entity.entries.map((entry) => (entry.name === name ? { ...entry, json: change.new, fault: null } : entry));
      setTimeout(() => ((mine.isNew = false), entity && draw()), BADGE_TIME);
    }
    draw();
    [...root.querySelectorAll("button.edit")].find((button) => button.ariaLabel === `Edit ${name}`)?.focus();
  }

  function value(entry) {
    if (editing?.name === entry.name) return h("div.editing", { "data-kept": true });
    if (entry.json == null) return faint("Too large to show here; use `everstate show`");
    const [node, isWhole] = [parse(entry.json), expanded.has(entry.name)];
    const onclick = () => (expanded.add(entry.name), draw());
    const isSaved = saved?.name === entry.name && saved.new === entry.json;
    return [
      h("div.value", {}, render(node, link, isWhole), isSaved && saved.isNew && h("span.badge.good", { role: "status" }, "saved")),
      !isWhole && isLong(node) && h("button.quiet", { onclick }, "Show all"),
      isSaved && saved.old != null && h("div.replaced", {}, "Replaced ", h("span.value", {}, render(parse(saved.old), link, true))),
      entry.fault && fault(entry.fault),
    ];
  }

  function presence() {
    const { label, isHeld, worker } = entity.presence ?? {};
    return label && h(isHeld ? "span.badge.good.presence" : "span.badge.still.presence", {}, worker ? `${label} on ${worker}` : label);
  }

  function values() {
    const { entries, entryCount, components, faults } = entity;
    const rows = entries.map((entry) => {
      const [, component, field] = entry.name.match(/^([^.#]*)(.*)$/s);
      const button = { onclick: () => edit(entry), disabled: editing != null, "aria-label": `Edit ${entry.name}` };
      return [
        [h("div.entry", {}, faint(component), field), h("div.type", { title: entry.type }, entry.type ?? "no type")],
        value(entry),
        faint(bytes(entry.size)),
        !readOnly && entry.json != null && h("button.edit", button, "Edit"),
      ];
    });
    const markers = components.filter((name) => !entries.some((it) => it.name.split(/[.#]/)[0] === name));
    return h("section.card.values", {},
      h("h2", {}, "Values", readOnly ? h("small", {}, `Read only: ${readOnly}`) : entity.presence?.isHeld && h("small", {}, "An edit goes through the server that has the entity")),
      faults.map(fault),
      rows.length ? table(["Entry", "Value", "Size#", "#"], rows) : !faults.length && h("p.faint", {}, "It has no saved values."),
      entryCount > entries.length && h("p.faint", {}, `${count(entryCount - entries.length)} more entries; use \`everstate show\``),
      markers.length > 0 && h("p", {}, faint("Also has "), markers.map((name) => h("a.chip", { href: address("entities", { component: name }) }, name))),
    );
  }

  function facts() {
    const { record, whereabouts, scopeKey, parentKey, carrierKey, prefab, savedBy } = entity;
    const vector = (parts, usual) => parts.join() !== usual && parts.join(", ");
    const flags = [record.serverDriven && "server-driven", !record.replicated && "not replicated"].filter(Boolean);
    const list = (pairs) => h("dl", {}, pairs.filter(([, it]) => it).map(([name, it]) => [h("dt", {}, name), h("dd", {}, it)]));
    return [
      card("Place", list([
        ["Scope", listLink({ scope: scopeKey }, scopeName(scopeKey))],
        ["Container", !carrierKey && containerLink(entity)],
        ["Part of", parentKey && link(parentKey)],
        ["Carried by", carrierKey && link(carrierKey)],
        ["On the map", whereabouts?.at ? point(whereabouts.at) : faint("no")],
        ["Local position", vector(record.position, "0,0,0")],
        ["Rotation", vector(record.rotation, "0,0,0,1")],
        ["Velocity", vector(record.velocity, "0,0,0")],
        ["Leased to", whereabouts?.holder && h("a", { href: address("workers") }, whereabouts.holder)],
      ])),
      card("Record", list([
        ["Prefab", prefab && listLink({ prefab }, prefab)],
        ["Saved", time(entity.savedAt)],
        ["Saved by", listLink({ savedBy }, workerName(savedBy))],
        ["Version", record.version],
        ["Epoch", String(record.epoch)],
        ["Scene id", record.sceneId && String(record.sceneId)],
        ["State", bytes(entity.size)],
        ["Layout", record.layout && h("a.key", { href: address("layouts", { id: record.layout }) }, record.layout)],
        ["Flags", flags.join(", ")],
      ])),
    ];
  }

  function related({ rows, candidates }, at) {
    const [filter, title] = RELATIVES[at];
    const cells = rows.slice(0, SHOWN_RELATIVES).map((row) => [identity(row), kind(row), faint(bytes(row.size))]);
    return rows.length > 0 && card(
      [title, h("small", {}, listLink({ [filter]: key }, candidates > cells.length ? `List all ${entities(candidates)}` : "As a list"))],
      table(["Key", "Prefab or components", "State#"], cells),
    );
  }

  function mapAddress() {
    const { scope, container, at } = entity?.whereabouts ?? {};
    return at && address("map", { scope, container, key });
  }

  function drawMissing() {
    const others = [listLink({ search: key }, "Search for it"), ", or see ", listLink({ refersTo: key }, "what refers to it"), "."];
    fill(root, notice(["No record has the key ", h("code", {}, key)], "It may have been deleted, or not saved yet. ", others), history.card());
  }

  function draw() {
    const focused = editing?.element.contains(document.activeElement) && document.activeElement;
    fill(root,
      h("div.title", {},
        h("div", {}, h("h1.key", {}, key), h("p", {}, [entity.name, entity.kind].filter(Boolean).join(" · "), entity.owned && h("span.badge", {}, "player"), presence())),
        mapAddress() && h("a.button", { href: mapAddress() }, "Show on the map"),
      ),
      h("div.columns", {}, h("div", {}, values(), relatives.map(related), history.card()), h("aside", {}, facts())),
    );
    // The editor stays as it is through a refresh, unless its row has moved.
    const slot = root.querySelector(".editing");
    if (!slot || slot.contains(editing.element)) return;
    slot.append(editing.element);
    if (focused) focused.focus();
  }

  return {
    title: key,
    async refresh(status, isChanged) {
      isPastOld ||= isChanged && hasHistory(status);
      if (isPastOld && history.load()) isPastOld = false;
      // One small record is cheap to read, so it is followed even in a world that is too large for that.
      // Any is while it is in play or being edited, since the page must not go on saying what has stopped being true.
      const isFollowed = entity && (entity.size < 65536 || entity.presence?.isHeld !== false || editing || saved?.isNew);
      if (!isChanged && !isFollowed) return;
      const find = ([filter]) => get("entities", { [filter]: key }, signal);
      const savesBefore = saves;
      try {
        const [fresh, found] = await Promise.all([get("entity", { key }, signal), isChanged ? Promise.all(RELATIVES.map(find)) : relatives]);
        [relatives, readOnly] = [found, status.readOnly];
        if (saves !== savesBefore) return;
        const edited = editing && fresh.entries.find((entry) => entry.name === editing.name);
        editing?.follow(edited);
        // What has been typed is kept, even for a value that has gone.
        if (editing && !edited) fresh.entries.push(entity.entries.find((entry) => entry.name === editing.name));
        entity = fresh;
        draw();
      } catch (error) {
        if (error.status !== 404) throw error;
        if (editing) return editing.follow(null);
        entity = null;
        drawMissing();
      }
    },
    onSilence() {
      if (entity?.presence) (entity.presence = null), draw();
    },
    onKey: (pressed) => pressed === "m" && mapAddress() && (location.hash = mapAddress()),
  };
}
