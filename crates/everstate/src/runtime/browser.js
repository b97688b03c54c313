// A page's files, locks and secrets. `browser.rs` describes each export.
//
// The database has two stores. `names` maps a file's name to an id, and `contents` maps an id to bytes that never
// change, so a rename or a link copies nothing.

const PREFIX = "everstate:";
const STORES = ["names", "contents"];
/** How often this page looks at what other pages have saved and locked, in milliseconds. */
const REFRESH_INTERVAL = 500;
/** Some browsers never answer a request to open a database. */
const OPEN_TIMEOUT = 10_000;

/** The database's names as of the last refresh or commit. */
let stored = new Map();
/** The changes to `stored` that are not committed: a name's new id, or null. */
const changes = new Map();
const contents = new Map();
/** Why the files are unknown, until a refresh has succeeded. */
let problem;
let database;
let hasAskedToPersist = false;

/** The locks that this page has or has asked for, by name. */
const locks = new Map();
let othersLocks = new Set();

const failure = (name, message) => Object.assign(new Error(message), { name });
const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

// Turns.

let lastTurn = Promise.resolve();
const turnEnds = [];

export function takeTurn() {
  const earlier = lastTurn;
  lastTurn = new Promise((resolve) => turnEnds.push(resolve));
  return earlier;
}

export function endTurn() {
  turnEnds.shift()();
}

const inTurn = (work) => takeTurn().then(work).finally(endTurn);

const commitOrLog = () => commit().catch((error) => console.error("A change to the saved worlds was undone:", error));

export function sleep() {
  return new Promise((resolve) => setTimeout(resolve));
}

export async function pause() {
  if (globalThis.document?.hidden) return;
  await sleep();
  // What a frame has changed meanwhile, such as a removal, must not share the fate of the save that has this turn.
  while (changes.size > 0) await commitOrLog();
}

// Files.

const idOf = (name) => (changes.has(name) ? changes.get(name) : stored.get(name));

function existingId(name) {
  if (problem) throw problem;
  const id = idOf(name);
  if (!id) throw failure("NotFoundError", "the browser's storage has no such file");
  return id;
}

export function names() {
  if (problem) throw problem;
  return [...new Set([...stored.keys(), ...changes.keys()])].filter(idOf);
}

export function read(name) {
  return contents.get(existingId(name));
}

export function write(name, bytes) {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  contents.set(id, bytes.slice());
  changes.set(name, id);
}

export function link(from, to) {
  changes.set(to, existingId(from));
}

export function remove(name) {
  if (idOf(name)) changes.set(name, null);
}

function forgetUnusedContents() {
  const used = new Set([...stored.values(), ...changes.values()]);
  for (const id of contents.keys()) if (!used.has(id)) contents.delete(id);
}

// Locks. The lock `NAME.lock` guards the file `NAME`.

export function isLocked(name) {
  return locks.get(name)?.isClaimed ?? othersLocks.has(PREFIX + name);
}

export function lock(name) {
  if (isLocked(name)) return false;
  if (!locks.has(name)) {
    const file = name.replace(/\.lock$/, "");
    const entry = { file, seen: stored.get(file), isConfirmed: false };
    const released = new Promise((resolve) => (entry.release = resolve));
    entry.isGranted = new Promise((resolve) => {
      const hold = (granted) => (resolve(!!granted), released);
      // A page that is served over plain HTTP has no locks.
      entry.end = navigator.locks?.request(PREFIX + name, { ifAvailable: true }, hold).catch(() => resolve(true));
      if (!entry.end) resolve(true);
    });
    locks.set(name, entry);
  }
  const entry = locks.get(name);
  Object.assign(entry, { isClaimed: true, isNew: !entry.isConfirmed });
  return true;
}

export function unlock(name) {
  locks.get(name).isClaimed = false;
  inTurn(commitOrLog);
}

// The database.

async function open() {
  const request = indexedDB.open("everstate", 1);
  request.onupgradeneeded = () => STORES.forEach((name) => request.result.createObjectStore(name));
  const timeout = new Promise((_, reject) => setTimeout(reject, OPEN_TIMEOUT, failure("TimeoutError", "it does not open")));
  const opened = await Promise.race([result(request), timeout]);
  opened.onclose = opened.onversionchange = () => (opened.close(), (database = undefined));
  return opened;
}

export async function refresh() {
  const held = (await navigator.locks?.query().catch(() => {}))?.held ?? [];
  othersLocks = new Set(held.map(({ name }) => name).filter((name) => !locks.has(name.slice(PREFIX.length))));
  const transaction = (database ??= await open()).transaction(STORES);
  const [byName, byId] = STORES.map((name) => transaction.objectStore(name));
  const [keys, ids] = await Promise.all([byName.getAllKeys(), byName.getAll()].map(result));
  const missing = [...new Set(ids)].filter((id) => !contents.has(id));
  await Promise.all(missing.map(async (id) => contents.set(id, await result(byId.get(id)))));
  stored = new Map(keys.map((name, index) => [name, ids[index]]));
  problem = undefined;
  forgetUnusedContents();
}

export async function commit() {
  const batch = new Map(changes);
  // A lock that was given up before now is kept until the changes that it guarded are durable.
  const entries = [...locks].map(([name, entry]) => ({ name, entry, wasClaimed: entry.isClaimed }));
  const isInDoubt = (entry) => entry.isNew || (batch.has(entry.file) && !(entry.isConfirmed && navigator.locks));
  const doubts = [...locks.values()].filter(isInDoubt);
  for (const entry of doubts) entry.isNew = false;
  try {
    for (const { isGranted } of doubts) if (!(await isGranted)) throw failure("LockedError", "another page has the lock");
    if (batch.size > 0 || doubts.length > 0) await store(batch, doubts);
    for (const entry of doubts) entry.isConfirmed = true;
    for (const { entry } of entries) if (batch.has(entry.file)) entry.seen = stored.get(entry.file);
  } finally {
    for (const [name, id] of batch) if (changes.get(name) === id) changes.delete(name);
    forgetUnusedContents();
    for (const { name, entry, wasClaimed } of entries) {
      if (wasClaimed || entry.isClaimed) continue;
      locks.delete(name);
      entry.release();
      await entry.end;
    }
  }
}

/** Writes changes in one transaction, unless another page has replaced the file of one of the locks in `doubts`. */
async function store(batch, doubts) {
  const transaction = (database ??= await open()).transaction(STORES, "readwrite", { durability: "strict" });
  const [byName, byId] = STORES.map((name) => transaction.objectStore(name));
  for (const { file, seen } of doubts) {
    if ((await result(byName.get(file))) !== seen) throw failure("LockedError", "another page has saved the file");
  }
  const next = new Map([...stored, ...batch].filter(([, id]) => id));
  const [before, after] = [stored, next].map((all) => new Set(all.values()));
  await new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error ?? failure("AbortError", "the write was aborted"));
    try {
      for (const id of before) if (!after.has(id)) byId.delete(id);
      for (const id of after) if (!before.has(id)) byId.put(contents.get(id), id);
      for (const [name, id] of batch) id ? byName.put(id, name) : byName.delete(name);
      // With this call the write outlives a page that is closing.
      transaction.commit();
    } catch (error) {
      reject(error);
      transaction.abort();
    }
  });
  stored = next;
  if (batch.size > 0 && !hasAskedToPersist) {
    hasAskedToPersist = true;
    navigator.storage?.persist?.().catch(() => {});
  }
}

// The player's own disk.

export function download(name) {
  const href = URL.createObjectURL(new Blob([read(name)], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name.split("/").pop() }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function choose() {
  const input = Object.assign(document.createElement("input"), { type: "file" });
  await new Promise((resolve) => {
    input.onchange = input.oncancel = resolve;
    input.click();
  });
  return input.files[0] && new Uint8Array(await input.files[0].arrayBuffer());
}

// Secrets.

export function readSecret(name) {
  return localStorage.getItem(PREFIX + name) ?? undefined;
}

export function createSecret(name, text) {
  if (readSecret(name) === undefined) localStorage.setItem(PREFIX + name, text);
}

// The game does not start before this module has loaded, so its first frame can list its saves.
await refresh().catch((error) => (problem = error));
(function refreshLater() {
  setTimeout(() => inTurn(refresh).catch(() => {}).then(refreshLater), REFRESH_INTERVAL);
})();
