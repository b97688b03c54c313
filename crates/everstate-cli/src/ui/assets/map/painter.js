// Draws the server's last answer through the camera, so that a move never waits for the next one.

import { visible } from "../dom.js";
import { count } from "../format.js";
import { PLANES, project } from "./camera.js";

/** The time that a dot takes to go to its new place, in milliseconds. */
const GLIDE = matchMedia("(prefers-reduced-motion: reduce)").matches ? 1 : 700;

/** With more dots than this they are squares, which are quicker to draw. */
const MAX_ROUND = 1200;

const MAX_LABELS = 80;

export class Painter {
  /** The last answer. Its dots have gained `from`, `to` and `since` on the plane, and `pixel` on the screen. */
  scene = null;
  /** The keys of the entities to ring. */
  marked = null;
  hovered = null;
  #layer = document.createElement("canvas");

  constructor(canvas, camera) {
    this.canvas = canvas;
    this.camera = camera;
    this.context = canvas.getContext("2d", { alpha: false });
    this.readTheme();
  }

  readTheme() {
    const style = getComputedStyle(document.documentElement);
    const read = (name) => style.getPropertyValue(`--${name}`).trim();
    this.theme = Object.fromEntries(["ground", "land", "line", "text", "faint", "sans"].map((name) => [name, read(name)]));
    this.colours = Array.from({ length: 13 }, (_, at) => read(`c${at}`));
  }

  resize(width, height) {
    Object.assign(this.camera, { width, height });
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
  }

  show(scene) {
    const { plane } = scene.view;
    const before = new Map(this.scene?.view.plane === plane ? this.scene.dots.map((dot) => [dot.key, dot]) : []);
    const now = performance.now();
    if (scene.isDense) scene.dots = [];
    for (const dot of scene.dots) {
      const [old, to] = [before.get(dot.key), project(plane, dot.at)];
      const isAsBefore = old && old.to[0] === to[0] && old.to[1] === to[1];
      Object.assign(dot, isAsBefore ? { from: old.from, since: old.since } : { from: old?.to ?? to, since: old ? now : -Infinity }, { to });
    }
    // What is rare goes on top.
    const ranks = new Map(scene.legend.map(({ colour }, at) => [colour, at]));
    scene.dots.sort((a, b) => a.isPlayer - b.isPlayer || ranks.get(a.colour) - ranks.get(b.colour));
    for (const chunk of scene.chunks ?? []) chunk.box = chunk.corners.map((corner) => project(plane, corner));
    if (scene.isDense) this.#fillLayer(scene);
    this.scene = scene;
  }

  #fillLayer({ cells, view: { columns, rows } }) {
    let densest = 0;
    for (let at = 0; at < cells.length; at++) if (cells[at] > densest) densest = cells[at];
    const levels = (densest >> 4) - 1;
    const shades = new Uint8Array(256 * 4);
    for (let byte = 16; byte < 256; byte++) {
      const hex = this.colours[byte & 15] ?? this.colours[0];
      const alpha = levels > 1 ? 0.5 + (0.5 * ((byte >> 4) - 1)) / levels : 1;
      shades.set([1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)).concat(255 * Math.min(1, alpha)), byte * 4);
    }
    const image = new ImageData(columns, rows);
    const [pixels, words] = [new Uint32Array(image.data.buffer), new Uint32Array(shades.buffer)];
    for (let at = 0; at < cells.length; at++) pixels[at] = words[cells[at]];
    Object.assign(this.#layer, { width: columns, height: rows }).getContext("2d").putImageData(image, 0, 0);
  }

  /** Gives whether dots are still on their way. */
  draw(time) {
    const { context, camera, scene, theme } = this;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.fillStyle = theme.ground;
    context.fillRect(0, 0, camera.width, camera.height);
    if (!scene) return false;
    context.font = `11px ${theme.sans}`;
    this.#drawChunks();
    if (scene.isDense) this.#drawLayer();
    const isGliding = this.#drawDots(time);
    this.#drawLabels();
    this.#drawScale();
    return isGliding;
  }

  #drawChunks() {
    const { context, camera, theme } = this;
    // Chunks that lie behind one another share a rectangle.
    const drawn = new Set();
    for (const chunk of this.scene.chunks ?? []) {
      const [[x0, y0], [x1, y1]] = chunk.box.map((corner) => camera.toScreen(corner).map(Math.round));
      const [left, top] = [Math.max(-1, Math.min(x0, x1)), Math.max(-1, Math.min(y0, y1))];
      const width = Math.min(camera.width + 1, Math.max(x0, x1)) - left - 1;
      const height = Math.min(camera.height + 1, Math.max(y0, y1)) - top - 1;
      if (width <= 0 || height <= 0 || drawn.has(`${x0} ${y0}`)) continue;
      drawn.add(`${x0} ${y0}`);
      context.fillStyle = chunk.colour == null ? theme.land : this.colours[chunk.colour] + "24";
      context.fillRect(left, top, width, height);
      if (width < 96 || height < 48) continue;
      context.fillStyle = theme.faint;
      const holder = chunk.colour == null ? "" : ` · ${visible(chunk.holder).slice(0, 24)}`;
      context.fillText(chunk.part + holder, left + 7, top + 16, width - 14);
    }
  }

  #drawLayer() {
    const { context, camera } = this;
    const { left, top, cell, columns, rows } = this.scene.view;
    const [[x, y], size] = [camera.toScreen([left, top]), cell / camera.now.scale];
    context.imageSmoothingEnabled = false;
    context.drawImage(this.#layer, Math.round(x), Math.round(y), columns * size, rows * size);
  }

  #drawDots(time) {
    const { context, camera, theme } = this;
    const { dots } = this.scene;
    const radius = Math.max(1.5, Math.min(5, Math.sqrt((camera.width * camera.height) / dots.length) / 11));
    let isGliding = false;
    let colour;
    for (const dot of dots) {
      const left = Math.max(0, 1 - Math.max(0, time - dot.since) / GLIDE) ** 2;
      isGliding ||= left > 0;
      const [x, y] = (dot.pixel = camera.toScreen([0, 1].map((axis) => dot.to[axis] + (dot.from[axis] - dot.to[axis]) * left)));
      if (x < -9 || y < -9 || x > camera.width + 9 || y > camera.height + 9) continue;
      if (dot.colour !== colour) context.fillStyle = this.colours[(colour = dot.colour)];
      if (dots.length > MAX_ROUND) {
        const side = Math.round(2 * radius);
        context.fillRect(Math.round(x - radius), Math.round(y - radius), side, side);
      } else {
        context.beginPath();
        if (dot.isInside) context.rect(x - radius * 0.8, y - radius * 0.8, radius * 1.6, radius * 1.6);
        else context.arc(x, y, radius, 0, 2 * Math.PI);
        context.fill();
      }
      if (dot.isPlayer) this.#ring(x, y, radius + 2, theme.text, 1.2);
      if (dot.key === this.marked || dot.key === this.hovered) this.#ring(x, y, radius + 6, theme.text, 2);
    }
    return isGliding;
  }

  #ring(x, y, radius, colour, lineWidth) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth });
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.stroke();
  }

  /** Players first, and then what has a name, as far as there is room. */
  #drawLabels() {
    const { context, camera, theme, scene } = this;
    const isSparse = scene.dots.length < 400;
    const wanted = scene.dots.filter((dot) => dot.isPlayer || (dot.name && isSparse)).reverse();
    const taken = [];
    for (const dot of [...scene.dots.filter((it) => it.key === this.marked), ...wanted]) {
      const [x, y] = [Math.round(dot.pixel[0]) + 13, Math.round(dot.pixel[1])];
      if (taken.length === MAX_LABELS) break;
      if (x < 0 || y < 0 || x > camera.width || y > camera.height) continue;
      const text = visible((dot.name || dot.key).slice(0, 32));
      const width = context.measureText(text).width;
      if (taken.some((it) => Math.abs(it.y - y) < 17 && x < it.x + it.width + 8 && it.x < x + width + 8)) continue;
      taken.push({ x, y, width });
      context.fillStyle = theme.ground + "cc";
      context.fillRect(x - 3, y - 8, width + 6, 16);
      context.fillStyle = theme.text;
      context.fillText(text, x, y + 4);
    }
  }

  #drawScale() {
    const { context, camera, theme, scene } = this;
    const most = 120 * camera.now.scale;
    const power = 10 ** Math.floor(Math.log10(most));
    const units = [5, 2, 1].map((it) => it * power).find((it) => it <= most) ?? power;
    const [width, y] = [Math.round(units / camera.now.scale), camera.height - 16];
    const { plane } = scene.view;
    const text = `${units < 1e9 ? count(units) : units.toExponential(0)} units    ${plane[0]} →  ${plane[1]} ${PLANES[plane][2] > 0 ? "↓" : "↑"}`;
    context.fillStyle = theme.ground + "cc";
    context.fillRect(8, y - 12, width + context.measureText(text).width + 24, 22);
    context.fillStyle = theme.faint;
    context.fillRect(16, y - 2, width, 2);
    context.fillText(text, width + 24, y + 3);
  }
}
