// The form that edits one value.

import { post } from "../api.js";
import { fault, fill, h } from "../dom.js";
import { parse, pretty } from "../json.js";

/** Calls `close(isSaved)` when it is done. */
export function editor(key, entry, close) {
  const text = h("textarea", { "aria-label": `The new value of ${entry.name}`, spellcheck: "false" });
  text.value = pretty(parse(entry.json));
  text.rows = Math.min(18, text.value.split("\n").length);
  const complaint = h("div");
  const button = h("button.primary", { onclick: save }, "Save");

  async function save() {
    if (button.disabled) return;
    button.disabled = true;
    try {
      await post("set", { key, entry: entry.name, json: text.value });
      close(true);
    } catch (error) {
      fill(complaint, fault(error.message));
      button.disabled = false;
      text.focus();
    }
  }

  function onkeydown(event) {
    const isOneLine = event.target === text && text.rows === 1 && !event.shiftKey;
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey || isOneLine)) save();
    else if (event.key === "Escape") close(false);
    else return;
    event.preventDefault();
  }

  const buttons = h("div.controls", {}, button, h("button", { onclick: () => close(false) }, "Cancel"));
  return h("div.editor", { onkeydown }, text, complaint, buttons);
}
