// Requests to the server. This file's own address has the token.

import { query } from "./links.js";

const root = new URL("api/", import.meta.url);

async function ask(path, options) {
  let response;
  try {
    response = await fetch(new URL(path, root), options);
  } catch (error) {
    throw options.signal?.aborted ? error : new Error("The dashboard does not answer. Is `everstate ui` still running?");
  }
  if (!response.ok) {
    throw Object.assign(new Error((await response.text()) || response.statusText), { status: response.status });
  }
  return response;
}

export async function get(path, params = {}, signal) {
  return (await ask(path + query(params), { signal })).json();
}

export async function post(path, body) {
  return (await ask(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) })).json();
}

/** What is in a rectangle of the map: JSON, and a byte for each cell if it is dense. */
export async function getView(view, signal) {
  const bytes = await (await ask("map" + query(view), { signal })).arrayBuffer();
  const size = new DataView(bytes).getUint32(0, true);
  const head = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 4, size)));
  return { ...head, view, cells: new Uint8Array(bytes, 4 + size) };
}

/** Wraps async work so that one run is under way at a time. A call during a run leads to one more. */
export function serial(work) {
  let isRunning = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isDue) {
        isDue = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
