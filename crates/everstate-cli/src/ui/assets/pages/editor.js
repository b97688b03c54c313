// The form that edits one value. A save replaces only the value that the form was opened on.

import { post } from "../api.js";
import { fault, fill, h } from "../dom.js";
import { parse, pretty, render } from "../json.js";
import { announce } from "../news.js";

const shown = (json) => (json == null ? "too large to show here" : h("span.value", {}, render(parse(json), () => null, false)));

/** Calls `close(change)` when it is done, with the `old` and the `new` JSON if it has saved. */
export function editor(key, entry, signal, close) {
  const text = h("textarea", { "aria-label": `The new value of ${entry.name}`, spellcheck: "false" });
  text.value = pretty(parse(entry.json));
  text.rows = Math.min(18, text.value.split("\n").length);
  const [news, complaint] = [h("p.changed", { role: "status" }), h("div")];
  const button = h("button.primary", { onclick: save }, "Save");
  const cancel = h("button", { onclick: () => close(null) }, "Cancel");

  /** The value that a save may replace. Only a refusal, which shows the new one, moves it on. */
  let was = entry.json;
  let isSaving = false;

  /** The store cannot be told to drop a save that it has been sent, so there is no cancelling one. */
  function setSaving(is) {
    isSaving = text.readOnly = button.disabled = cancel.disabled = is;
    fill(button, is ? "Saving…" : was === entry.json ? "Save" : "Save anyway");
    text.focus();
  }

  async function save() {
    if (isSaving) return;
    setSaving(true);
    fill(complaint);
    const subject = `${entry.name} of ${key}`;
    let report;
    const onLeaving = () => (report = announce(`Saving ${subject}…`));
    signal.addEventListener("abort", onLeaving);
    try {
      const change = await post("set", { key, entry: entry.name, json: text.value, was });
      if (report) report([`Saved ${subject}, in place of `, shown(change.old)]);
      else close(change);
    } catch (error) {
      const cause = explain(error);
      if (report) report([`${subject}: `, cause], true);
      else fill(complaint, fault(cause)), setSaving(false);
    } finally {
      signal.removeEventListener("abort", onLeaving);
    }
  }

  function explain(error) {
    if (!error.status) return `${error.message} The value may or may not have been saved.`;
    if (error.status !== 409) return error.message;
    const { current } = JSON.parse(error.message);
    const earlier = was;
    was = current ?? was;
    fill(news);
    return ["Not saved: the value has changed from ", shown(earlier), " and is now ", shown(current)];
  }

  function onkeydown(event) {
    const isOneLine = event.target === text && text.rows === 1 && !event.shiftKey;
    // A key that is held down must not answer a refusal.
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey || isOneLine)) event.repeat || save();
    else if (event.key === "Escape") isSaving || close(null);
    else return;
    event.preventDefault();
  }

  return {
    name: entry.name,
    element: h("div.editor", { onkeydown }, text, news, complaint, h("div.controls", {}, button, cancel)),
    focus: () => text.focus(),
    select: () => text.select(),
    /** Takes the entry as it is stored now, or nothing if it has gone. */
    follow(stored) {
      if (isSaving) return;
      fill(news, !stored ? "The store no longer has this value." : stored.json !== was && ["Meanwhile it has changed to ", shown(stored.json)]);
    },
  };
}
