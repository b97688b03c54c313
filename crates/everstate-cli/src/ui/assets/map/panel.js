// The controls and the legend beside the map.

import { faint, h, select, swatch } from "../dom.js";
import { ago, count, entities, kindName, scopeName, workerName } from "../format.js";
import { listLink } from "../links.js";

/** A read of the world that is older than this is pointed out, in milliseconds. */
const STALE = 5000;

function toggle(label, options, chosen, choose) {
  const button = ([value, text]) => h("button", { "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text);
  return [h("h2", {}, label), h("div.toggle", { role: "group", "aria-label": label }, options.map(button))];
}

function areaMenu({ areas, area }, change) {
  const isChosen = (it) => it.scope === area.scope && it.container === area.container;
  const all = areas.some(isChosen) ? [...areas] : [...areas, area];
  all.sort((a, b) => a.scope.localeCompare(b.scope) || a.container.localeCompare(b.container));
  const name = (it) => scopeName(it.scope) + (it.container && ` › ${it.container}`);
  return select("Scope or container", all.map((it) => [it, name(it)]), all.find(isChosen), ({ scope, container }) => change({ scope, container }));
}

function legend(groups, { colour, only }, change) {
  const name = colour === "prefab" ? kindName : workerName;
  const line = ({ id, label, count: number, colour }) => {
    const attributes = { "aria-pressed": String(id === only), title: label, onclick: () => change({ only: id === only ? null : id }) };
    return h("button", attributes, swatch(colour), h("span", {}, name(label)), faint(count(number)));
  };
  // Workers have about as many each, so by count they would keep changing places.
  const sorted = colour === "worker" ? [...groups].sort((a, b) => a.label.localeCompare(b.label)) : groups;
  return h(only == null ? "div.legend" : "div.legend.narrowed", {}, sorted.map(line));
}

/** `change` takes the settings that are to differ. */
export function panel({ about, settings, scene, status }, change) {
  const { area, grid } = about;
  const { colour, plane, only } = settings;
  const here = { scope: area.scope, area: area.container };
  const unplaced = area.records - area.placed;
  const size = grid?.size.filter((side) => side != null).join(" × ");
  return [
    h("div.settings", {},
      h("h2", {}, "Showing"),
      areaMenu(about, change),
      toggle("Colour by", [["prefab", "Prefab"], ["worker", "Worker"]], colour, (colour) => change({ colour, only: null })),
      toggle("Plane", [["xz", "x z"], ["xy", "x y"], ["zy", "z y"]], plane, (plane) => change({ plane })),
    ),
    legend(scene?.legend ?? [], settings, change),
    h("div.notes", {},
      only != null && h("p", {}, h("button.quiet", { onclick: () => change({ only: null }) }, "Show all"), colour === "prefab" && listLink({ ...here, kind: only, placed: 1 }, "List these")),
      h("p", {}, listLink(here, entities(area.records)), unplaced > 0 && [" · ", listLink({ ...here, unplaced: 1 }, `${count(unplaced)} with no position`)]),
      h("p.shapes", {}, h("i.swatch.ringed"), "Player", h("i.swatch.square"), "Part or cargo"),
      size && h("p", {}, `Chunks of ${size}`, grid.isGuessed && ", which is a guess: no record has their size"),
      area.container && h("p", {}, "Positions are in the container's own space"),
      status.ageMs > STALE && h("p", {}, `As of ${ago(status.ageMs)}`),
    ),
  ];
}
