// The time slider under the map. Its last stop is the present.

import { fill, h } from "../dom.js";
import { time } from "../format.js";
import { rewindLink } from "../links.js";

/** The most chunks in view that are offered for a rewind. */
const MAX_CHUNKS = 64;

/** `choose` takes a point, or null for the present. */
export function slider(choose) {
  const input = h("input", { type: "range", min: 0, step: 1, "aria-label": "Time" });
  const [label, links] = [h("output"), h("span.links")];
  const element = h("div.slider", { hidden: true }, input, label, links);
  let points = [];
  let isDragged = false;

  input.oninput = () => choose(points[input.valueAsNumber]?.point ?? null);
  input.onpointerdown = () => (isDragged = true);
  input.onpointerup = input.onpointercancel = () => (isDragged = false);

  function partLink({ at, scope, container }, chunks) {
    const ids = container ? [container] : (chunks ?? []).map((chunk) => chunk.part || chunk.id);
    const params = new URLSearchParams([["to", at], ["scope", scope], ...ids.map((id) => ["container", id])]);
    return ids.length > 0 && ids.length <= MAX_CHUNKS && rewindLink(params, "Rewind what is in view…");
  }

  return {
    element,
    /** The stops stay as they are under a pointer. */
    setPoints(latest) {
      if (!isDragged) points = latest;
    },
    show(settings, scene) {
      const { at } = settings;
      const stop = at == null ? points.length : Math.max(0, points.findLastIndex((it) => it.point <= at));
      const shown = points.find((it) => it.point === at);
      element.hidden = points.length === 0;
      element.classList.toggle("past", at != null);
      input.max = points.length;
      input.value = stop;
      input.ariaValueText = at == null ? "Now" : [`Point ${at}`, shown && time(shown.at), ...(shown?.names ?? [])].filter(Boolean).join(" · ");
      fill(label, input.ariaValueText);
      fill(links, at != null && [partLink(settings, scene?.chunks), rewindLink({ to: at }, "Rewind the world…"), h("button.quiet", { onclick: () => choose(null) }, "Now")]);
    },
    step(by) {
      input.value = input.valueAsNumber + by;
      input.oninput();
    },
  };
}
