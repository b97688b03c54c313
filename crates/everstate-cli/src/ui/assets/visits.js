// What each entry of the browser's history looked like when it was left, so that Back returns to just that.

/** How many are remembered. Each may have a long list. */
const REMEMBERED = 20;

const left = new Map();

/** Names the current entry of the history. */
export function currentVisit() {
  if (!history.state?.visit) history.replaceState({ visit: `${Date.now()} ${Math.random()}` }, "");
  return history.state.visit;
}

export function keep(visit, state) {
  left.delete(visit);
  left.set(visit, state);
  if (left.size > REMEMBERED) left.delete(left.keys().next().value);
}

export const kept = (visit) => left.get(visit);
