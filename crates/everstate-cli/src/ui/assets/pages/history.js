// The points of the history: those that stand out, and the latest.

import { get } from "../api.js";
import { card, faint, fill, h, notice, table } from "../dom.js";
import { counted, hasHistory, time } from "../format.js";
import { address, rewindLink } from "../links.js";

const SHOWN = 50;

function list(title, points) {
  const row = ({ point, at, origin, names }) => [
    String(point), time(at), [faint(origin), names.map((name) => h("span.badge", {}, name))],
    [h("a", { href: address("map", { at: point }) }, "Map"), " · ", rewindLink({ to: point }, "Rewind…")],
  ];
  return points.length > 0 && card(title, table(["Point", "When", "Made by", "#"], points.slice(-SHOWN).reverse().map(row)));
}

export default function page(root, params, signal) {
  return {
    title: "History",
    async refresh(status, isChanged) {
      if (!hasHistory(status)) return fill(root, notice("A world file has no history", "A store has one."));
      if (!isChanged) return;
      const { count, points } = await get("points", {}, signal);
      if (!count) return fill(root, notice("The history has no points yet", "It begins with the next checkpoint."));
      fill(root,
        h("h1", {}, counted(count, "point"), h("small", {}, `since ${time(points[0].at)}`)),
        list("Named points, edits, imports and rewinds", points.filter((it) => it.names.length || it.origin !== "checkpoint")),
        list("Latest points", points),
      );
    },
  };
}
