// The layouts in use: which components the records have, and the type of each entry.

import { get } from "../api.js";
import { faint, fault, fill, h, notice } from "../dom.js";
import { bytes, count, counted } from "../format.js";
import { parse, render } from "../json.js";
import { address, listLink } from "../links.js";

function component({ name, version, entries }) {
  const field = (entry) => [h("dt", {}, entry.name.startsWith(name) ? entry.name.slice(name.length) : entry.name), h("dd", {}, entry.type)];
  return h("div.component", {},
    h("h3", {}, listLink({ component: name }, name), version !== 1 && h("span.badge", {}, `version ${version}`), !entries.length && h("span.badge", {}, "marker")),
    h("dl", {}, entries.map(field)),
  );
}

/** What else tells one layout from another. */
function traits(json) {
  const { place, removed = [] } = JSON.parse(json);
  const word = ([name, it]) => (Array.isArray(it) ? `${name} ${it.filter(Boolean).join(" × ")}` : name);
  const words = Object.entries(place ?? {}).filter(([, it]) => it).map(word);
  words.push(...removed.map((name) => `without ${name}`));
  return words.length > 0 && h("p", {}, words.map((word) => h("span.badge", {}, word)));
}

function layoutCard(layout) {
  const { id, records, isMissing, components = [], json } = layout;
  return h("section.card.layout", {},
    h("h2", {},
      isMissing ? "No layout" : h("a.key", { href: address("layouts", { id }) }, id),
      h("small", {}, listLink({ layout: id }, counted(records, "record")), ` · ${bytes(layout.bytes)}`),
    ),
    isMissing && h("p.faint", {}, "These records were imported without one, so their values are shown in hex."),
    layout.fault && fault(layout.fault),
    components.map(component),
    json && !layout.fault && traits(json),
    json && h("details", {}, h("summary", {}, "As JSON"), h("div.value", {}, render(parse(json), () => null, true))),
  );
}

export default function page(root, params, signal) {
  const id = params.get("id");
  return {
    title: "Layouts",
    async refresh(_, isChanged) {
      if (!isChanged) return;
      const { count: total, layouts } = await get("layouts", { id }, signal);
      fill(root,
        h("h1", {}, "Layouts ", h("small", {}, id ? h("a", { href: address("layouts") }, `Show all ${count(total)}`) : `${count(total)} in use`)),
        layouts.length
          ? h("div.grid", {}, layouts.map(layoutCard))
          : notice(id ? "No record has this layout now" : "This world has no records", "A layout lists an entity's components, and the type of each value."),
        !id && total > layouts.length && h("footer", {}, faint(`These are the ${layouts.length} with the most records.`)),
      );
    },
  };
}
