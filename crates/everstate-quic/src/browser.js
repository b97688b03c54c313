// A page's connection to its server, by WebTransport or by WebSocket. `lib.rs` describes the bytes.

const [MESSAGE, DATAGRAM, REASON, AWAY, BACK] = [0, 1, 2, 3, 4];
/** The largest frame of each kind that a server sends, without its first byte. */
const MAX_SIZES = [64 << 10, 1100, 1000];
/** The most bytes of messages, and of datagrams, that wait for `poll`. Each counts 64 more than its size. */
const MAX_UNPOLLED = [64 << 20, 1 << 20];
const WINDOW = 64 << 10;

// Times, in milliseconds.
/** How long WebTransport is tried alone, and how long if the page's last connection was a WebSocket. */
const [HEAD_START, SHORT_HEAD_START] = [750, 250];
const CONNECT_TIMEOUT = 8000;
/** A game that has not polled for this long is away. */
const AWAY_AFTER = 1000;
/** How long an ending connection has to deliver its last messages. */
const LINGER = 2000;

let headStart = HEAD_START;

const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));
const encode = (text) => new TextEncoder().encode(text);
const ignore = () => {};

function join(parts) {
  const all = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  parts.reduce((at, part) => (all.set(part, at), at + part.length), 0);
  return all;
}

async function* chunks(stream) {
  const reader = stream.getReader();
  for (let next; !(next = await reader.read()).done; ) yield next.value;
}

export class Connection {
  host = "";
  #link;
  #attempts = [];
  #hasEnded = false;
  #frames = [];
  #polled = 0;
  #unpolled = [0, 0];
  #polledAt = performance.now();
  #isAway = false;
  #followVisibility = () => document.hidden && this.#setAway(true);

  constructor(address, path, hashes) {
    globalThis.document?.addEventListener("visibilitychange", this.#followVisibility);
    this.#connect(address, path, hashes).catch((error) => this.#end(`cannot connect to ${address}: ${error.message}`));
  }

  async #connect(address, path, hashes) {
    // A server that listens on every address prints the unspecified one, which here means this machine.
    const text = `https://${address.replace(/^0\.0\.0\.0:/, "127.0.0.1:").replace(/^\[::\]:/, "[::1]:")}${path}`;
    if (!/^[^/?#@]+:\d+$/.test(address) || !URL.canParse(text)) throw new Error("write HOST:PORT, such as 127.0.0.1:7777");
    const url = new URL(text);
    this.host = url.hostname;
    const attempt = async (Link, name) => {
      if (this.#link || this.#hasEnded) return this.#link;
      try {
        const link = new Link(url, hashes);
        this.#attempts.push(link);
        await Promise.race([link.ready, sleep(CONNECT_TIMEOUT).then(() => Promise.reject(new Error("no answer")))]);
        return link;
      } catch (error) {
        throw `by ${name}, ${error?.message}`;
      }
    };
    const first = attempt(WebTransportLink, "WebTransport");
    const fallBack = () => attempt(WebSocketLink, "WebSocket");
    const second = Promise.race([first, sleep(headStart)]).then((link) => link ?? fallBack(), fallBack);
    const link = await Promise.any([first, second]).catch(({ errors }) => {
      throw new Error(errors.join("; "));
    });
    if (this.#hasEnded) return;
    for (const other of this.#attempts) if (other !== link) other.abort();
    headStart = link instanceof WebSocketLink ? SHORT_HEAD_START : HEAD_START;
    this.#link = link;
    this.#frames.push(new Uint8Array());
    link.listen((frame) => this.#receive(frame)).then(
      () => this.#end("the connection has closed"),
      (error) => this.#end(`the connection failed: ${error?.message}`),
    );
  }

  #receive(frame) {
    if (this.#hasEnded) return;
    const [kind, cost] = [frame[0], frame.length + 64];
    if (!(frame.length - 1 <= MAX_SIZES[kind])) return this.#fail("the server has sent a frame that is malformed or too large");
    if (kind === REASON) return this.#end(new TextDecoder().decode(frame.subarray(1)));
    if (performance.now() - this.#polledAt > AWAY_AFTER) this.#setAway(true);
    if (this.#unpolled[kind] + cost <= MAX_UNPOLLED[kind]) {
      this.#unpolled[kind] += cost;
      this.#frames.push(frame);
    } else if (kind === MESSAGE) {
      this.#fail("timeout: the client has been away for too long");
    }
  }

  #setAway(isAway) {
    if (this.#isAway === isAway || !this.#link) return;
    this.#isAway = isAway;
    this.send(isAway ? AWAY : BACK, []);
    this.flush();
  }

  /** Ends the connection and tells the game. */
  #end(reason) {
    if (this.#hasEnded) return;
    this.#stop();
    this.#link?.abort();
    this.#frames.push(join([[REASON], encode(reason)]));
  }

  /** Ends the connection and tells both the server and the game. */
  #fail(reason) {
    this.close(reason);
    this.#frames.push(join([[REASON], encode(reason)]));
  }

  #stop() {
    this.#hasEnded = true;
    globalThis.document?.removeEventListener("visibilitychange", this.#followVisibility);
    if (!this.#link) for (const attempt of this.#attempts) attempt.abort();
  }

  poll() {
    this.#polledAt = performance.now();
    this.#setAway(false);
    if (this.#polled < this.#frames.length) return this.#frames[this.#polled++];
    [this.#frames, this.#polled, this.#unpolled] = [[], 0, [0, 0]];
  }

  send(kind, bytes) {
    if (!this.#hasEnded) this.#link?.send(kind, bytes);
  }

  flush() {
    if (!this.#hasEnded) this.#link?.flush();
  }

  room() {
    return this.#link && !this.#hasEnded ? Math.max(0, WINDOW - this.#link.queued) : 0;
  }

  close(reason) {
    if (this.#hasEnded) return;
    this.#stop();
    [this.#frames, this.#polled] = [[], 0];
    const link = this.#link;
    link?.leave(encode(reason));
    // The server closes the connection once it has the reason.
    if (link) sleep(LINGER).then(() => link.abort());
  }
}

class WebTransportLink {
  queued = 0;
  #session;
  #messages;
  #datagrams;
  #unflushed = [];

  constructor(url, hashes) {
    if (!globalThis.WebTransport) throw new Error(isSecureContext ? "this browser lacks it" : "the page has to be served over HTTPS");
    const pin = (_, index) => ({ algorithm: "sha-256", value: hashes.slice(32 * index, 32 * index + 32) });
    const options = hashes ? { serverCertificateHashes: Array.from({ length: hashes.length / 32 }, pin) } : {};
    this.#session = new WebTransport(url, options);
    this.#session.closed.catch(ignore);
    this.ready = this.#open();
  }

  async #open() {
    await this.#session.ready;
    const { datagrams } = this.#session;
    // A tick's datagrams come in one burst. The property has two names.
    datagrams["incomingMaxBufferedDatagrams" in datagrams ? "incomingMaxBufferedDatagrams" : "incomingHighWaterMark"] = 1024;
    this.#datagrams = (datagrams.createWritable?.() ?? datagrams.writable).getWriter();
    this.#messages = (await this.#session.createUnidirectionalStream()).getWriter();
  }

  async listen(receive) {
    const readDatagrams = async () => {
      for await (const datagram of chunks(this.#session.datagrams.readable)) receive(join([[DATAGRAM], datagram]));
    };
    readDatagrams().catch(ignore);
    const allReceived = this.#readMessages(receive).catch(ignore);
    const { value: stream } = await chunks(this.#session.incomingBidirectionalStreams).next();
    if (!stream) return;
    let reason = Uint8Array.of(REASON);
    for await (const chunk of chunks(stream.readable)) {
      reason = join([reason, chunk]);
      if (reason.length - 1 > MAX_SIZES[REASON]) break;
    }
    await Promise.race([allReceived, sleep(LINGER)]);
    receive(reason);
  }

  async #readMessages(receive) {
    const { value: stream } = await chunks(this.#session.incomingUnidirectionalStreams).next();
    let rest = new Uint8Array();
    for await (const chunk of chunks(stream)) {
      rest = join([rest, chunk]);
      while (rest.length >= 4) {
        const size = new DataView(rest.buffer, rest.byteOffset).getUint32(0, true);
        if (size > MAX_SIZES[MESSAGE]) return receive(new Uint8Array());
        if (rest.length < 4 + size) break;
        receive(join([[MESSAGE], rest.subarray(4, 4 + size)]));
        rest = rest.subarray(4 + size);
      }
    }
  }

  send(kind, bytes) {
    if (kind === DATAGRAM) return this.#write(this.#datagrams, bytes.slice());
    const length = new Uint8Array(4);
    new DataView(length.buffer).setUint32(0, kind === MESSAGE ? bytes.length : kind === AWAY ? -1 : -2, true);
    this.#unflushed.push(length, bytes.slice());
    this.queued += 4 + bytes.length;
  }

  flush() {
    const bytes = join(this.#unflushed.splice(0));
    this.queued -= bytes.length;
    if (bytes.length > 0) this.#write(this.#messages, bytes);
  }

  #write(writer, bytes) {
    const size = bytes.length;
    this.queued += size;
    writer.write(bytes).then(() => (this.queued -= size), ignore);
  }

  leave(reason) {
    this.flush();
    this.#messages.close().catch(ignore);
    const say = ({ writable }) => {
      const writer = writable.getWriter();
      return writer.write(reason).then(() => writer.close());
    };
    this.#session.createBidirectionalStream().then(say).catch(ignore);
  }

  abort() {
    try {
      this.#session.close();
    } catch {
      // Firefox throws if the session is still connecting or has ended.
    }
  }
}

class WebSocketLink {
  #socket;

  constructor(url, hashes) {
    const isLocal = /^(localhost|127\.[\d.]+|\[::1\])$/.test(url.hostname);
    if (hashes && !isLocal && !(location.protocol === "http:" && location.hostname === url.hostname)) {
      throw new Error("the server needs a certificate from an authority");
    }
    this.#socket = new WebSocket(`${hashes ? "ws" : "wss"}://${url.hostname}:${url.port || 443}${url.pathname}${url.search}`);
    this.#socket.binaryType = "arraybuffer";
    this.ready = new Promise((resolve, reject) => {
      this.#socket.onopen = resolve;
      this.#socket.onclose = () => reject(new Error("the server cannot be reached, or is not the one that this game trusts"));
    });
  }

  get queued() {
    return this.#socket.bufferedAmount;
  }

  listen(receive) {
    this.#socket.onmessage = ({ data }) => receive(data instanceof ArrayBuffer ? new Uint8Array(data) : new Uint8Array());
    return new Promise((resolve) => (this.#socket.onclose = resolve));
  }

  send(kind, bytes) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(join([[kind], bytes]));
  }

  flush() {}

  leave(reason) {
    this.send(REASON, reason);
  }

  abort() {
    this.#socket.close();
  }
}
