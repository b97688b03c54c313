// The bar that tells of work which outlasts its page, such as a save that was under way when the page was left.

import { fill, h } from "./dom.js";

const bar = document.querySelector("#news");

/** Shows a line until it is dismissed. Gives a function that changes its text, and shows it again. */
export function announce(text) {
  const line = h("p");
  const show = (text, isFault) => {
    line.className = isFault ? "fault" : "";
    fill(line, h("span", {}, text), h("button.quiet", { onclick: () => line.remove() }, "Dismiss"));
    if (!line.isConnected) bar.append(line);
  };
  show(text);
  return show;
}
