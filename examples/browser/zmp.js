// A DEALER that makes ZMP v1 requests over one WebSocket.

const MAGIC = 0x5a01;
const [MORE, CONTROL] = [1, 2];
const [DATA, REQUEST, REPLY, ERROR_REPLY] = [0, 1, 2, 3];
const [HELLO, READY, ERROR] = [1, 4, 5];
const DEALER = 5;

const bytesOf = (part) => (typeof part === "string" ? new TextEncoder().encode(part) : part);
const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
const headerSize = (kind) => (kind === DATA ? 8 : 16);

function join(pieces) {
  const all = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  pieces.reduce((at, piece) => (all.set(piece, at), at + piece.length), 0);
  return all;
}

function frame(body, flags, kind = DATA, sequence = 0n) {
  const header = new Uint8Array(headerSize(kind));
  const view = viewOf(header);
  view.setUint16(0, MAGIC);
  header.set([flags, kind], 2);
  view.setUint32(4, body.length);
  if (kind !== DATA) view.setBigUint64(8, sequence);
  return join([header, body]);
}

function greeting() {
  const id = crypto.getRandomValues(new Uint8Array(16));
  const properties = Object.entries({
    "Socket-Type": bytesOf("DEALER"),
    "Routing-Id": id,
    "Zlink-Lane-Count": [1],
    "Zlink-Lane": [0],
  }).flatMap(([name, value]) => [[name.length], bytesOf(name), [0, 0, 0, value.length], value]);
  const hello = join([[HELLO, DEALER, id.length], id]);
  return join([frame(hello, CONTROL), frame(join([[READY], ...properties]), CONTROL)]);
}

export class Dealer {
  #socket;
  #ready = Promise.withResolvers();
  #pending = new Map();
  #sequence = 0n;
  // Frames begin and end anywhere in the WebSocket's messages.
  #unread = [];
  #missing = 0;
  #record = null;

  static async connect(url) {
    const dealer = new Dealer(url);
    await dealer.#ready.promise;
    return dealer;
  }

  constructor(url) {
    this.#socket = Object.assign(new WebSocket(url), {
      binaryType: "arraybuffer",
      onopen: () => this.#socket.send(greeting()),
      onmessage: ({ data }) => this.#read(new Uint8Array(data)),
      onclose: () => this.#fail(new Error("the connection closed")),
    });
  }

  // Parts are strings or Uint8Arrays. Resolves to the reply's parts.
  async request(parts, timeoutMs = 5000) {
    if (this.#socket.readyState !== WebSocket.OPEN) throw new Error("the connection is not open");
    const sequence = ++this.#sequence;
    const frames = parts.map((part, i) =>
      frame(bytesOf(part), i + 1 < parts.length ? MORE : 0, i === 0 ? REQUEST : DATA, sequence),
    );
    this.#socket.send(join(frames));
    const reply = Promise.withResolvers();
    const timer = setTimeout(() => reply.reject(new Error("the request timed out")), timeoutMs);
    this.#pending.set(sequence, reply);
    return reply.promise.finally(() => {
      clearTimeout(timer);
      this.#pending.delete(sequence);
    });
  }

  close() {
    this.#socket.close();
  }

  #fail(error) {
    for (const { reject } of [this.#ready, ...this.#pending.values()]) reject(error);
    this.close();
  }

  #read(bytes) {
    this.#unread.push(bytes);
    if ((this.#missing -= bytes.length) > 0) return;
    let input = join(this.#unread);
    while (input.length >= 8) {
      const view = viewOf(input);
      if (view.getUint16(0) !== MAGIC) return this.#fail(new Error("the server does not speak ZMP"));
      const [, , flags, kind] = input;
      const end = headerSize(kind) + view.getUint32(4);
      if ((this.#missing = end - input.length) > 0) break;
      const body = input.subarray(headerSize(kind), end);
      if (flags & CONTROL) this.#control(body);
      else this.#part(body, flags, kind, kind === DATA ? 0n : view.getBigUint64(8));
      input = input.subarray(end);
    }
    this.#unread = [input];
  }

  #control(body) {
    if (body[0] === READY) this.#ready.resolve();
    if (body[0] === ERROR) this.#fail(new Error(new TextDecoder().decode(body.subarray(3))));
  }

  #part(body, flags, kind, sequence) {
    const record = (this.#record ??= { kind, sequence, parts: [] });
    record.parts.push(body);
    if (flags & MORE) return;
    this.#record = null;
    const reply = this.#pending.get(record.sequence);
    if (record.kind === REPLY) reply?.resolve(record.parts);
    if (record.kind === ERROR_REPLY)
      reply?.reject(new Error(`the request failed with errno ${viewOf(record.parts[0]).getUint32(0)}`));
  }
}
