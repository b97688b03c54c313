// The frame around the pages: which one is shown, the keyboard, and the pulse of the world.
//
// A page is `(root, params, signal, state) => {title, refresh, …}`, and `signal` is aborted when it is left.
//
//   refresh(status, isChanged)  is called at once, and then every second.
//   onSilence()                 is called when the store does not answer, to take back what is no longer known.
//   onKey(key)                  says whether it has used the key.
//   save()                      gives the `state` with which Back is to return to it.
//   update(params, state)       shows other parameters in place, and so keeps the focus and what is half typed.
//   loaded()                    gives a promise of its rows.

import { get, pause, serial } from "./api.js";
import { fill, h, notice, visible } from "./dom.js";
import { ago, counted } from "./format.js";
import { address, current, remember } from "./links.js";
import entities from "./pages/entities.js";
import entity from "./pages/entity.js";
import points from "./pages/history.js";
import layouts from "./pages/layouts.js";
import map from "./pages/map.js";
import rewind from "./pages/rewind.js";
import space from "./pages/space.js";
import workers from "./pages/workers.js";
import { currentVisit, keep, kept } from "./visits.js";

const PAGES = new Map(Object.entries({ map, entities, workers, space, layouts, history: points, entity, rewind }));

const [main, search, pulse, alarm, help] = ["main", "#search", "#pulse", "#alarm", "dialog"].map((it) => document.querySelector(it));
const tabs = [...document.querySelectorAll("nav a")];

let status;
let shown;
/** The timer of a search that has been typed and not yet made. */
let typing;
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
  const [{ page: name, params }, visit] = [current(), currentVisit()];
  if (shown) keep(shown.visit, { state: shown.page.save?.(), scrollTop: main.scrollTop });
  const { state, scrollTop = 0 } = (visit !== shown?.visit && kept(visit)) || {};
  if (document.activeElement !== search || state) {
    clearTimeout(typing);
    typing = null;
    search.value = params.get("search") ?? "";
  }
  if (name === shown?.name && shown.page.update) shown.page.update(params, state);
  else open(name, params, state);
  shown.visit = visit;
  main.scrollTop = scrollTop;
}

function open(name, params, state) {
  shown?.leaving.abort();
  const [root, leaving] = [h("div.page"), new AbortController()];
  main.replaceChildren(root);
  const page = (PAGES.get(name) ?? missing)(root, params, leaving.signal, state);
  let generation;
  const refresh = serial(async () => {
    if (!status || leaving.signal.aborted) return;
    const seen = status.generation;
    try {
      await page.refresh(status, seen !== generation);
      generation = seen;
      report("page", null);
    } catch (error) {
      if (leaving.signal.aborted) return;
      page.onSilence?.();
      report("page", error.message);
    }
  });
  shown = { name, page, leaving, refresh };
  document.title = `${visible(page.title)} · Everstate`;
  for (const tab of tabs) tab.ariaCurrent = tab.hash === address({ entity: "entities", rewind: "history" }[name] ?? name) ? "page" : null;
  report("page", null);
  refresh();
}

function showPulse(state, text) {
  pulse.className = state;
  fill(pulse, h("i"), text);
}

function showSilence(text) {
  showPulse("bad", text);
  shown.page.onSilence?.();
}

async function takePulse() {
  const slow = setTimeout(() => showSilence("Waiting for the store"), 3000);
  try {
    status = await get("status");
  } catch (error) {
    showSilence("Offline");
    return report("status", error.message);
  } finally {
    clearTimeout(slow);
  }
  const { source, medium, failure, ageMs, isRunning, workers, checkpointAgeMs, saveAgeMs } = status;
  const label = document.querySelector("#source");
  fill(label, source);
  label.title = visible(`${medium}: ${source}`);
  report("status", failure && `The source cannot be read, so this is the world as it was ${ago(ageMs)}: ${failure}`);
  if (failure) showPulse("bad", "Cannot read");
  else if (workers) showPulse("live", `${counted(workers, "worker")} · checkpoint ${ago(checkpointAgeMs)}`);
  else if (isRunning) showPulse("live", saveAgeMs == null ? "Server running" : `Server running · saved ${ago(saveAgeMs)}`);
  else showPulse("still", isRunning === false ? "No server is running" : "A standby cannot tell who is running");
  shown.refresh();
}

function find() {
  clearTimeout(typing);
  typing = null;
  const { page, params } = current();
  const wanted = page === "entities" ? params : new URLSearchParams();
  if (search.value.trim()) wanted.set("search", search.value.trim());
  else wanted.delete("search");
  if (page === "entities") remember(page, wanted);
  else history.pushState(null, "", address("entities", wanted));
  show();
}

/** Goes to the first row of what has been typed, and not of what was found before. */
async function goToResults() {
  const text = search.value;
  if (typing || (shown.name !== "entities" && text.trim())) find();
  await shown.page.loaded?.();
  if (document.activeElement === search && search.value === text) stepThroughRows(1);
}

function stepThroughRows(step) {
  const links = [...main.querySelectorAll("tbody tr")].map((row) => row.querySelector("a, button")).filter(Boolean);
  const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  links[Math.max(0, Math.min(at + step, links.length - 1))]?.focus();
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || help.open) return;
  if (target === search && (key === "ArrowDown" || key === "Enter")) goToResults();
  else if (target.matches("input:not([type=checkbox]), textarea, select")) return void (key === "Escape" && target.blur());
  else if (key === "/") search.focus(), search.select();
  else if (key === "?") help.showModal();
  else if (key === "j" || key === "k") stepThroughRows(key === "j" ? 1 : -1);
  else if (tabs[key - 1]) location.hash = tabs[key - 1].hash;
  else if (!shown.page.onKey?.(key)) return;
  event.preventDefault();
}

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
