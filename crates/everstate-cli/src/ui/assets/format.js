// Numbers and names, for people.

const grouped = new Intl.NumberFormat("en");

export const count = (number) => grouped.format(number);

export const counted = (number, one, many = one + "s") => `${count(number)} ${number === 1 ? one : many}`;

export const entities = (number) => counted(number, "entity", "entities");

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return power ? `${(size / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${size} B`;
}

export function span(milliseconds) {
  const seconds = milliseconds / 1000;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${count(Math.round(seconds / 86400))} days`;
}

export const ago = (milliseconds) => (milliseconds == null ? "never" : `${span(milliseconds)} ago`);

/** A record's `savedAt` comes as text, since it can be any 64-bit integer. */
export function time(text) {
  const date = new Date(Number(text));
  if (text === "0") return "unknown";
  return Number.isNaN(date.getTime()) ? `${text} ms` : date.toLocaleString("sv-SE");
}

export const point = (at) => at.map((number) => Number(number.toFixed(2))).join(", ");

export const kindName = (label) => label || "No prefab";

export const workerName = (name) => name || "Unnamed";

export const scopeName = (scope) => scope || "Public world";

export const hasHistory = (status) => status.medium !== "World file";
