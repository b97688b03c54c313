// The field in which a condition is written. One that no record could meet stays there, with the reason.

import { get } from "../api.js";
import { faint, fault, fill, h } from "../dom.js";

/** `add(text)` is called with each condition that is sound. */
export function conditionField(add, signal) {
  const input = h("input.condition", {
    placeholder: "Where, such as Purse.coins > 100",
    "aria-label": "A condition on a value",
    spellcheck: "false",
    onkeydown: ({ key }) => void (key === "Enter" && submit()),
    oninput: () => (checking?.abort(), fill(complaint)),
  });
  const complaint = h("div.complaint");
  let checking;

  async function submit() {
    const text = input.value.trim();
    if (!text) return;
    checking?.abort();
    checking = new AbortController();
    const wanted = AbortSignal.any([signal, checking.signal]);
    fill(complaint, faint("Checking…"));
    try {
      const doubts = await get("doubts", { where: text }, wanted);
      fill(complaint, doubts.map((doubt) => fault(doubt.message)));
      if (doubts.length) return;
      input.value = "";
      add(text);
    } catch (error) {
      if (!wanted.aborted) fill(complaint, fault(error.message));
    }
  }

  return { input, complaint };
}
