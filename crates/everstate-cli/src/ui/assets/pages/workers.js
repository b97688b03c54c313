// Workers, their leases, and how long ago the world was saved.

import { get } from "../api.js";
import { card, faint, fill, h, notice, swatch, table, tile } from "../dom.js";
import { ago, count, span, workerName } from "../format.js";
import { address, containerName, listLink } from "../links.js";

/** How many samples of a worker's checkpoint age are drawn, at one a second. */
const SAMPLES = 60;

const NO_WORKERS = {
  SQLite: "A SQLite store has one writer and no workers. Several servers can share a world in PostgreSQL.",
  PostgreSQL: "No worker is live. A server with no worker name has the store to itself, and holds no leases.",
  "World file": "A world file is saved whole by one process, and has no workers.",
};

const SERVER = new Map([[true, "Running"], [false, "Not running"], [null, "Unknown"]]);

const byName = (a, b) => containerName(a).localeCompare(containerName(b), "en", { numeric: true });

function trend(ages) {
  const most = Math.max(1000, ...ages);
  const bars = ages.map((age) => h("i", { "--share": (age / most).toFixed(2) }));
  return h("figure", {}, h("div.trend", { role: "img", "aria-label": "Checkpoint age in the last minute" }, bars),
    h("figcaption", {}, `Checkpoint age, up to ${span(most)}`));
}

function workerCard(worker, ages) {
  const { name, colour, draining, leases, leaseCount } = worker;
  const chip = (lease) => h("a.chip", { href: address("entities", { scope: lease.scopeKey, within: lease.containerId }) }, containerName(lease));
  return h("section.card.worker", { "--colour": `var(--c${colour})` },
    h("h2", {}, h("span", {}, swatch(colour), name, h(draining ? "span.badge.bad" : "span.badge.good", {}, draining ? "draining" : "live")), h("small", {}, worker.address)),
    h("div.tiles", {},
      tile("Checkpoint", ago(worker.checkpointAgeMs)),
      tile("Lease left", span(worker.timeLeftMs)),
      tile("Entities", count(worker.records)),
    ),
    trend(ages),
    h("p.chips", {}, faint(leaseCount === 1 ? "1 lease" : `${count(leaseCount)} leases`), leases.sort(byName).map(chip), leaseCount > leases.length && faint("…")),
  );
}

export default function page(root, _, signal) {
  let history = new Map();

  function onSilence() {
    const last = history.size > 0 && `The last to be seen: ${[...history.keys()].join(", ")}.`;
    fill(root, h("h1", {}, "Workers"), notice("It is not known who is running", "That needs an answer from the store. ", last));
  }

  return {
    title: "Workers",
    onSilence,
    async refresh(status) {
      const { workers, savers } = await get("workers", {}, signal);
      history = new Map(workers.map((it) => [it.name, [...(history.get(it.name) ?? []), it.checkpointAgeMs ?? 0].slice(-SAMPLES)]));
      const saver = (it) => [[swatch(it.colour), listLink({ savedBy: it.name }, workerName(it.name))], count(it.records), it.saveAgeMs == null ? "unknown" : ago(it.saveAgeMs)];
      fill(root,
        h("h1", {}, "Workers"),
        h("div.tiles", {},
          workers.length ? tile("Live workers", count(workers.length), status.medium) : tile("Server", SERVER.get(status.isRunning), status.medium),
          workers.length
            ? tile("Oldest checkpoint", ago(status.checkpointAgeMs), "among the live workers")
            : tile("Latest save", status.saveAgeMs == null ? "unknown" : ago(status.saveAgeMs), "of any record"),
          tile("Records", count(status.records), `as of ${ago(status.ageMs)}`),
          tile("Read again", `every ${span(status.periodMs)}`, "while the world changes"),
        ),
        workers.length ? h("div.grid", {}, workers.map((it) => workerCard(it, history.get(it.name)))) : h("p.aside", {}, NO_WORKERS[status.medium]),
        savers.length > 0 && card("Who saved the records", table(["Saved by", "Records#", "Latest save#"], savers.map(saver))),
      );
    },
  };
}
