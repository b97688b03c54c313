// What takes the space.

import { get } from "../api.js";
import { card, faint, fill, h, notice, table, tile } from "../dom.js";
import { bytes, count, kindName } from "../format.js";
import { containerName, listLink } from "../links.js";

/** What `everstate stats` calls the container of all that is carried. */
const CARGO = "(cargo)";

function container({ scope, name }) {
  const text = containerName({ scopeKey: scope, containerId: name });
  return name === CARGO ? text : listLink({ scope, container: name }, text);
}

function shares(title, { rows, rest }, total, link) {
  const largest = Math.max(1, rest.bytes, ...rows.map((row) => row.bytes));
  const line = (name, size, records) => [
    h("div.kind", {}, name),
    h("div.bar", { "--share": (size / largest).toFixed(4) }),
    `${((100 * size) / (total || 1)).toFixed(1)}%`,
    bytes(size),
    records && count(records),
  ];
  const lines = rows.map((row) => line(link(row), row.bytes, row.records));
  if (rest.count) lines.push(line(faint(`${count(rest.count)} more`), rest.bytes));
  return rows.length > 0 && card(`By ${title.toLowerCase()}`, table([title, "", "Share#", "State#", "Records#"], lines));
}

export default function page(root, _, signal) {
  root.classList.add("space");
  return {
    title: "Space",
    async refresh(_, isChanged) {
      if (!isChanged) return;
      const { total, owned, unreadable, kinds, components, containers } = await get("space", {}, signal);
      if (!total.records) return fill(root, h("h1", {}, "Space"), notice("This world has no records", "So nothing takes any space."));
      fill(root,
        h("h1", {}, "Space"),
        h("div.tiles", {},
          tile("State", bytes(total.bytes), "in blobs, uncompressed"),
          tile("Records", count(total.records), `${count(owned)} owned by players`),
          tile("Average", bytes(Math.round(total.bytes / total.records)), "of state in a record"),
          tile("Unreadable", count(unreadable), "damaged or newer blobs"),
        ),
        h("div.columns", {},
          h("div", {},
            shares("Component", components, total.bytes, ({ name }) => listLink({ where: name }, name)),
            shares("Prefab", kinds, total.bytes, ({ id, name }) => listLink({ kind: id }, kindName(name))),
          ),
          h("div", {}, shares("Container", containers, total.bytes, container)),
        ),
      );
    },
  };
}
