// A number over time, as a line of steps.

import { h } from "./dom.js";
import { count, time } from "./format.js";

const [WIDTH, HEIGHT] = [1000, 100];

function svg(name, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** `times` and `numbers` have the latest first. A null is a time at which there was no such number. */
export function chart(name, times, numbers) {
  const known = numbers.filter((number) => number != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  // The clock may have stepped back, and the order of the points is what holds.
  const clock = times.toReversed().reduce((all, at, index) => (all.push(index ? all.at(-1) + Math.max(0, at - times.at(-index)) : 0), all), []);
  const end = (clock.at(-1) || 1) * 1.05;
  const x = (index) => (WIDTH * (clock[index] ?? end)) / end;
  const y = (number) => (high === low ? HEIGHT / 2 : (HEIGHT * (high - number)) / (high - low));
  const steps = numbers.toReversed().map((number, index, all) => (number == null ? "" : `${all[index - 1] == null ? "M" : "L"}${x(index)} ${y(number)}H${x(index + 1)}`));
  return h("figure.chart", { role: "img", "aria-label": `${name}, from ${count(low)} to ${count(high)}` },
    h("div.scale", {}, h("small", {}, count(high)), h("small", {}, count(low))),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" }, svg("path", { d: steps.join("") })),
    h("div.span", {}, h("small", {}, time(String(times.at(-1)))), h("small", {}, time(String(times[0])))),
  );
}
