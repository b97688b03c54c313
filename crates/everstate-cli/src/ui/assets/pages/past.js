// An entity's past: a chart of one of its numbers, and its latest changes.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { card, faint, fault, h, select, table } from "../dom.js";
import { count, time } from "../format.js";
import { rewindLink } from "../links.js";

/** Reads of the past start at least this many times their own length apart. */
const SPARSENESS = 20;

/** Each change is a name, the old JSON and the new. */
export const changeList = (changes) => changes.map(([name, old, fresh]) => h("div.change", {}, faint(`${name} `), `${old ?? "nothing"} → ${fresh ?? "nothing"}`));

export function past(key, signal, redraw) {
  let found, failure, charted;
  let due = 0;

  function row({ at, origin, names, change, changes, before }) {
    const what = change === "changed" ? changeList(changes) : { added: "Created", removed: "Deleted", present: "The history begins" }[change];
    return [[h("div.when", {}, time(at)), faint([origin, ...names].join(" · "))], what, before != null && rewindLink({ to: before, key }, "Undo…")];
  }

  return {
    /** Says whether a read has started. */
    load() {
      const start = performance.now();
      if (start < due) return false;
      due = Infinity;
      get("past", { key }, signal).then((it) => [it, null], (error) => [found, error.message]).then((outcome) => {
        [found, failure] = outcome;
        due = start + SPARSENESS * (performance.now() - start);
        if (!signal.aborted) redraw();
      });
      return true;
    },
    card() {
      if (!found?.count) return failure && fault(failure);
      const { steps, times, series } = found;
      const names = Object.keys(series);
      const name = names.includes(charted) ? charted : (names.find((it) => new Set(series[it]).size > 1) ?? names[0]);
      const choose = (it) => ((charted = it), redraw());
      return card(["Past", name && select("Number to chart", names.map((it) => [it, it]), name, choose)],
        name && chart(name, times, series[name]),
        table(["When", "Change", "#"], steps.map(row)),
        found.count > steps.length && h("p.faint", {}, `${count(found.count - steps.length)} earlier changes; use \`everstate history\``),
      );
    },
  };
}
