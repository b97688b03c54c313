// The frame around the pages: which one is shown, the keyboard, and the pulse of the world.
//
// A page is `(root, params, signal) => {title, refresh, onKey}`. `refresh(status, isChanged)` is called at once and
// then every second, and `signal` is aborted when the page is left.

import { get, pause, serial } from "./api.js";
import { fill, h, notice, visible } from "./dom.js";
import { ago, counted } from "./format.js";
import { address, current, go, remember } from "./links.js";
import entities from "./pages/entities.js";
import entity from "./pages/entity.js";
import layouts from "./pages/layouts.js";
import map from "./pages/map.js";
import space from "./pages/space.js";
import workers from "./pages/workers.js";

const PAGES = new Map(Object.entries({ map, entities, workers, space, layouts, entity }));

/** A world counts as running if it was saved this recently. */
const RECENT = 15_000;

const [main, search, pulse, alarm, help] = ["main", "#search", "#pulse", "#alarm", "dialog"].map((it) => document.querySelector(it));
const tabs = [...document.querySelectorAll("nav a")];

let status;
let shown;
const troubles = { status: null, page: null };

function report(about, message) {
  troubles[about] = message;
  alarm.hidden = !(troubles.status ?? troubles.page);
  fill(alarm, troubles.status ?? troubles.page);
}

function missing(root) {
  fill(root, notice("There is no such page", h("a", { href: address("map") }, "Go to the map")));
  return { title: "No such page", refresh() {} };
}

function show() {
  shown?.leaving.abort();
  const { page: name, params } = current();
  const [root, leaving] = [h("div.page"), new AbortController()];
  main.replaceChildren(root);
  main.scrollTop = 0;
  const page = (PAGES.get(name) ?? missing)(root, params, leaving.signal);
  let generation;
  const refresh = serial(async () => {
    if (!status || leaving.signal.aborted) return;
    const seen = status.generation;
    try {
      await page.refresh(status, seen !== generation);
      generation = seen;
      report("page", null);
    } catch (error) {
      if (!leaving.signal.aborted) report("page", error.message);
    }
  });
  shown = { page, leaving, refresh };
  document.title = `${visible(page.title)} · Everstate`;
  for (const tab of tabs) tab.ariaCurrent = tab.hash === address(name === "entity" ? "entities" : name) ? "page" : null;
  if (document.activeElement !== search) search.value = params.get("search") ?? "";
  report("page", null);
  refresh();
}

function showPulse(state, text) {
  pulse.className = state;
  fill(pulse, h("i"), text);
}

async function takePulse() {
  const slow = setTimeout(() => showPulse("bad", "Waiting for the store"), 3000);
  try {
    status = await get("status");
  } catch (error) {
    showPulse("bad", "Offline");
    return report("status", error.message);
  } finally {
    clearTimeout(slow);
  }
  const { source, medium, failure, ageMs, workers, checkpointAgeMs, saveAgeMs } = status;
  const label = document.querySelector("#source");
  fill(label, source);
  label.title = visible(`${medium}: ${source}`);
  report("status", failure && `The source cannot be read, so this is the world as it was ${ago(ageMs)}: ${failure}`);
  if (failure) showPulse("bad", "Cannot read");
  else if (workers) showPulse("live", `${counted(workers, "worker")} · checkpoint ${ago(checkpointAgeMs)}`);
  else if (saveAgeMs == null) showPulse("still", "No saves");
  else showPulse(saveAgeMs < RECENT + ageMs ? "live" : "still", `Saved ${ago(saveAgeMs)}`);
  shown.refresh();
}

function find() {
  const { page, params } = current();
  const wanted = page === "entities" ? params : new URLSearchParams();
  if (search.value) wanted.set("search", search.value);
  else wanted.delete("search");
  if (page !== "entities") return go("entities", wanted);
  remember(page, wanted);
  show();
}

function stepThroughRows(step) {
  const links = [...main.querySelectorAll("tbody tr")].map((row) => row.querySelector("a, button")).filter(Boolean);
  const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  links[Math.max(0, Math.min(at + step, links.length - 1))]?.focus();
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || help.open) return;
  if (target === search && (key === "ArrowDown" || key === "Enter")) stepThroughRows(1);
  else if (target.matches("input:not([type=checkbox]), textarea, select")) return void (key === "Escape" && target.blur());
  else if (key === "/") search.focus(), search.select();
  else if (key === "?") help.showModal();
  else if (key === "j" || key === "k") stepThroughRows(key === "j" ? 1 : -1);
  else if (tabs[key - 1]) location.hash = tabs[key - 1].hash;
  else if (!shown.page.onKey?.(key)) return;
  event.preventDefault();
}

let typing;
search.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(find, 150);
};
document.querySelector("#help").onclick = () => help.showModal();
help.onclick = () => help.close();
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
show();

// A hidden page asks for nothing, so that the server stops reading the store.
for (;;) {
  if (!document.hidden || !status) await takePulse();
  await pause(1000);
}
