// What is under the pointer: a tip on hovering, and the way to its entity on a click.

import { getView, serial } from "../api.js";
import { faint, fill, h, swatch } from "../dom.js";
import { count, entities, kindName, point } from "../format.js";
import { address, go, listLink } from "../links.js";
import { project } from "./camera.js";

/** How near a dot must be, and how much farther another may be to be offered too, in pixels. */
const REACH = 10;
const TIE = 1.5;

const MAX_OFFERED = 8;

export function pointer(painter, signal, redraw) {
  const { camera } = painter;
  const [tip, menu] = [h("div.tip", { hidden: true }), h("div.tip.menu", { hidden: true })];
  let hovering = null;

  /** A dense scene has no dots, so the server is asked for those around the pixel. */
  async function look(pixel) {
    let { scene } = painter;
    if (!scene) return { dots: [] };
    const [x, y] = camera.toPlane(pixel);
    const isBetween = (value, a, b) => value >= Math.min(a, b) && value < Math.max(a, b);
    const chunk = scene.chunks?.find(({ box: [a, b] }) => isBetween(x, a[0], b[0]) && isBetween(y, a[1], b[1]));
    if (scene.isDense) {
      const reach = 4 * camera.now.scale;
      scene = await getView({ ...scene.view, left: x - reach, top: y - reach, cell: 2 * reach, columns: 1, rows: 1 }, signal);
    }
    for (const dot of scene.dots) dot.pixel ??= camera.toScreen(project(scene.view.plane, dot.at));
    const distance = (dot) => Math.hypot(dot.pixel[0] - pixel[0], dot.pixel[1] - pixel[1]);
    const near = scene.dots.filter((dot) => distance(dot) < REACH).reverse().sort((a, b) => distance(a) - distance(b));
    const dots = near.filter((dot) => distance(dot) <= distance(near[0]) + TIE);
    return { dots, chunk, labels: scene.labels, scope: scene.view.scope, total: scene.isDense ? scene.count : dots.length };
  }

  function place(box, [x, y]) {
    box.hidden = false;
    box.style.left = `${Math.max(4, Math.min(x + 14, camera.width - box.offsetWidth - 4))}px`;
    box.style.top = `${y + 18 + box.offsetHeight > camera.height ? Math.max(4, y - box.offsetHeight - 12) : y + 18}px`;
  }

  const describeChunk = ({ records, holder }) => entities(records) + (holder == null ? "" : ` · leased to ${holder}`);

  const showTip = serial(async () => {
    const pixel = hovering;
    const { dots: [dot] = [], labels, total } = pixel ? await look(pixel).catch(() => ({})) : {};
    if (painter.hovered !== dot?.key) redraw();
    painter.hovered = dot?.key;
    painter.canvas.classList.toggle("pointing", Boolean(dot));
    tip.hidden = true;
    if (!dot || !hovering || !menu.hidden) return;
    fill(tip,
      h("b", {}, swatch(dot.colour), dot.name || kindName(labels[dot.kind])),
      h("code", {}, dot.key),
      dot.name && faint(labels[dot.kind]),
      faint([point(dot.at), labels[dot.worker]].filter(Boolean).join(" · ")),
      total > 1 && faint(`and ${count(total - 1)} more here`),
    );
    place(tip, pixel);
  });

  async function onClick(pixel) {
    const wasOpen = !menu.hidden;
    close();
    const { dots = [], chunk, labels, scope, total } = await look(pixel).catch(() => ({}));
    if (total === 1) return go("entity", { key: dots[0].key });
    if (!dots.length && (wasOpen || !chunk)) return;
    const offer = (dot) => h("a", { href: address("entity", { key: dot.key }) }, h("b", {}, swatch(dot.colour), dot.name || kindName(labels[dot.kind])), h("code", {}, dot.key));
    fill(menu,
      dots.slice(0, MAX_OFFERED).map(offer),
      total > MAX_OFFERED && faint(`and ${count(total - MAX_OFFERED)} more here`),
      chunk && listLink({ scope, within: chunk.id }, h("b", {}, `Chunk ${chunk.part}`), faint(describeChunk(chunk))),
    );
    place(menu, pixel);
    menu.querySelector("a").focus();
  }

  function close() {
    hovering = painter.hovered = null;
    tip.hidden = menu.hidden = true;
  }

  function onHover(pixel) {
    hovering = pixel;
    showTip();
  }

  return { elements: [tip, menu], onHover, onClick, close };
}
