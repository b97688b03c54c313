// The map of a scope, or of one named container.

import { get, getView, pause, serial } from "../api.js";
import { fault, fill, h, notice } from "../dom.js";
import { entities, hasHistory } from "../format.js";
import { go, listLink, remember } from "../links.js";
import { Camera, PLANES, project } from "../map/camera.js";
import { listen, steer } from "../map/gestures.js";
import { Painter } from "../map/painter.js";
import { panel } from "../map/panel.js";
import { pointer } from "../map/pointer.js";
import { slider } from "../map/slider.js";

/** The rest between two requests for a view, in milliseconds. */
const REST = 120;

export default function page(root, params, signal) {
  const canvas = h("canvas", { tabindex: 0, role: "img", "aria-label": "The map. Arrow keys pan it, and plus and minus zoom." });
  const [side, message] = [h("aside"), h("div.message")];
  const camera = new Camera();
  const painter = new Painter(canvas, camera);
  const { elements, onHover, onClick, close } = pointer(painter, signal, redraw);
  const zoomButton = (key, label, text) => h("button", { "aria-label": label, title: `${label} (${key})`, onclick: () => onKey(key) }, text);
  const buttons = h("div.zoom", {}, zoomButton("+", "Zoom in", "+"), zoomButton("-", "Zoom out", "−"), zoomButton("0", "Show all", "Fit"));
  const timeline = slider((at) => change({ at }));
  const stage = h("div.stage", {}, canvas, buttons, timeline.element, message, elements);
  root.className = "map";
  root.append(side, stage);
  painter.marked = params.get("key");

  let about, status, settings, frame, lastFrame, saving;
  /** The point that `about` is of, or null for the present. */
  let aboutAt = /^\d+$/.test(params.get("at")) ? Number(params.get("at")) : null;

  function redraw() {
    frame ??= requestAnimationFrame((time) => {
      frame = null;
      const isMoving = camera.advance(time - (lastFrame ?? time - 16));
      const isBusy = painter.draw(time) || isMoving;
      lastFrame = isBusy ? time : null;
      if (isBusy && !signal.aborted) redraw();
    });
  }

  function showPanel() {
    fill(side, panel({ about, settings, scene: painter.scene, status }, change));
    timeline.show(settings, painter.scene);
  }

  function showEmptiness() {
    const { placed, records, scope, container } = about.area;
    const others = records ? listLink({ scope, area: container }, `List its ${entities(records)}`) : "There are no records here.";
    fill(message, !placed && notice("Nothing here has a position", others));
  }

  const load = serial(async () => {
    try {
      const { scope, container, at } = settings;
      if (at !== aboutAt) [about, aboutAt] = [await get("areas", { scope, container, at }, signal), at];
      painter.show(await getView({ ...settings, ...camera.cells() }, signal));
      showEmptiness();
      showPanel();
      redraw();
    } catch (error) {
      if (error.status) fill(message, fault(error.message));
    }
    await pause(REST);
  });

  function onMove() {
    if (!settings) return;
    close();
    redraw();
    load();
    clearTimeout(saving);
    saving = setTimeout(saveAddress, 150);
  }

  function saveAddress() {
    const { x, y, scale } = camera.goal;
    const round = (number) => Number(number.toFixed(Math.max(0, 1 - Math.floor(Math.log10(scale)))));
    const place = { x: round(x), y: round(y), scale: Number(scale.toPrecision(4)) };
    if (!signal.aborted) remember("map", { ...settings, container: settings.container || null, key: painter.marked, ...place });
  }

  function fit() {
    const sides = about.grid?.size ?? [];
    const snap = (corner, round) => corner.map((at, axis) => (sides[axis] ? round(at / sides[axis]) * sides[axis] : at));
    const [low, high] = about.bounds ?? [[0, 0, 0], [0, 0, 0]];
    camera.fit([snap(low, Math.floor), snap(high, Math.ceil)].map((corner) => project(settings.plane, corner)));
  }

  function change(changes) {
    if ("scope" in changes) return go("map", { ...changes, colour: settings.colour, at: settings.at });
    Object.assign(settings, changes);
    if ("plane" in changes) fit(), camera.jump();
    showPanel();
    onMove();
  }

  /** Sets the view from the address, or else from the data. */
  async function start() {
    const colour = ["prefab", "worker"].find((it) => it === params.get("colour")) ?? (status.workers > 1 ? "worker" : "prefab");
    const plane = Object.keys(PLANES).find((it) => it === params.get("plane")) ?? about.plane;
    const place = ["x", "y", "scale"].map((name) => parseFloat(params.get(name)));
    const isGiven = place.every(Number.isFinite);
    const entity = !isGiven && painter.marked && (await get("entity", { key: painter.marked }, signal).catch(() => null));
    settings = { scope: about.area.scope, container: about.area.container, plane, colour, only: params.get("only"), at: aboutAt };
    fit();
    if (isGiven) camera.aim(...place);
    if (entity?.whereabouts?.at) {
      // Near enough for about a hundred entities.
      camera.aim(...project(plane, entity.whereabouts.at), camera.goal.scale / Math.max(1, Math.sqrt(about.area.placed / 100)));
    }
    camera.jump();
  }

  function onKey(key) {
    if (!settings) return false;
    if (key === "c") change({ colour: settings.colour === "prefab" ? "worker" : "prefab", only: null });
    else if (key === "," || key === ".") timeline.step(key === "," ? -1 : 1);
    else if (key === "0") fit();
    else if (key !== "Escape" && !steer(camera, key)) return false;
    onMove();
    return true;
  }

  listen(canvas, camera, { onMove, onHover, onClick });
  painter.resize(stage.clientWidth || 1, stage.clientHeight || 1);
  const observer = new ResizeObserver(() => {
    painter.resize(stage.clientWidth || 1, stage.clientHeight || 1);
    painter.draw(performance.now());
    if (settings) load();
  });
  observer.observe(stage);
  signal.addEventListener("abort", () => observer.disconnect());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => (painter.readTheme(), onMove()), { signal });

  return {
    title: "Map",
    async refresh(latest, isChanged) {
      status = latest;
      if (isChanged) {
        if (hasHistory(status)) timeline.setPoints((await get("points", {}, signal)).points);
        const [wasEmpty, at] = [!settings || (settings.at == null && !about.bounds), settings ? settings.at : aboutAt];
        const area = wasEmpty ? { scope: params.get("scope"), container: params.get("container") } : about.area;
        [about, aboutAt] = [await get("areas", { scope: area.scope, container: area.container, at }, signal), at];
        if (wasEmpty) await start();
      }
      showPanel();
      // Leases move between one read of a huge world and the next.
      if (isChanged || !painter.scene || (status.workers && settings.colour === "worker")) load();
    },
    onKey,
  };
}
