// Performs the operations of the shared cases. clients/cases/README.md describes them.

import { createHash } from "node:crypto";
import { createInterface } from "node:readline";
import { Client, LfError, verify } from "../src/index.mjs";
import { parse, stringify } from "../src/json.mjs";

let lf;
let file;
let stop;
const handlers = new Map();

const print = (line) => console.log(stringify(line));
const moduleOf = ({ module, using, run, timeoutMs }) =>
  lf.module(module, { using, run, timeout: timeoutMs });

async function collect(items, take) {
  const all = [];
  for await (const item of items) if (all.push(item) === take) break;
  return all;
}

async function* repeated({ text, repeat, fail }) {
  for (let count = 0; count < repeat; count++) yield Buffer.from(text);
  if (fail) throw new Error("the source failed");
}

const operations = {
  connect(options) {
    lf = new Client(options);
  },
  async discover() {
    lf = await Client.discover();
    return (await lf.module("text").catalog()).module;
  },

  call: (a) => moduleOf(a).call(a.method, a.params),
  plugin: (a) => moduleOf(a).plugin(a.name, a.config),
  catalog: (a) => moduleOf(a).catalog(),
  write: (a) => moduleOf(a).write(a.write),
  read: (a) => moduleOf(a).read(a.recordType, a.externalId),
  list: (a) => collect(moduleOf(a).list(a.recordType), a.take),
  related: (a) => collect(moduleOf(a).related(a.position, a.edge), a.take),
  action: (a) => lf.action(a.name, a.input, a.options),

  async "kv.get"(a) {
    const value = await moduleOf(a).kv.get(a.key);
    return { found: value !== undefined, value };
  },
  "kv.set": (a) => moduleOf(a).kv.set(a.key, a.value),
  "kv.delete": (a) => moduleOf(a).kv.delete(a.key),
  "kv.list": (a) => collect(moduleOf(a).kv.list(a.prefix)),
  "kv.compareAndSet": (a) => moduleOf(a).kv.compareAndSet(a.key, a.expected, a.value),
  async "kv.update"(a) {
    const { kv } = moduleOf(a);
    let changes = 0;
    const value = await kv.update(a.key, async (old = { count: 0 }) => {
      const rival = a.rivals[changes++];
      if (rival) await kv.set(a.key, rival);
      old.count++;
      return old;
    });
    return { value, changes };
  },

  "files.upload": (a) => lf.files.upload(a.repeat ? repeated(a) : a.text, a),
  async "files.open"(a) {
    file = await (a.module ? moduleOf(a) : lf.files).open(a.ref);
    return { contentType: file.contentType, size: file.size };
  },
  async "files.read"() {
    const bytes = Buffer.concat(await collect(file));
    return { size: bytes.length, sha256: createHash("sha256").update(bytes).digest("hex") };
  },
  "files.list": () => collect(lf.files.list()),
  "files.delete": (a) => lf.files.delete(a.ref),

  "runs.spend": (a) => lf.runs.spend(a.id),
  "runs.end": (a) => lf.runs.end(a.id, a),

  "awaits.create": (a) => lf.awaits.create(a.request),
  "awaits.list": (a) => collect(lf.awaits.list(a.query)),
  "awaits.get": (a) => lf.awaits.get(a.id),
  "awaits.wait": (a) => lf.awaits.wait(a.id),
  "awaits.cancel": (a) => lf.awaits.cancel(a.id),

  "listens.create": (a) => lf.listens.create(a.definition),
  "listens.list": (a) => collect(lf.listens.list(a.query)),
  "listen.put": (a) => lf.listen(a.listen).put(a.definition),
  "listen.get": (a) => lf.listen(a.listen).get(),
  "listen.delete": (a) => lf.listen(a.listen).delete(),
  "listen.signingKey": (a) => lf.listen(a.listen).signingKey(),
  "listen.claim": ({ listen, ...options }) => lf.listen(listen).claim(options),
  "listen.renew": (a) => lf.listen(a.listen).renew(a.receipts, { leaseMs: a.leaseMs }),
  "listen.ack": (a) => lf.listen(a.listen).ack(a.receipts),
  "listen.nack": (a) => lf.listen(a.listen).nack(a.receipts, a.error),

  consume({ listen, ...options }) {
    stop = new AbortController();
    async function handle(receipt) {
      print({ handling: receipt });
      const error = await new Promise((finish) => handlers.set(receipt.id, finish));
      if (error) throw new Error(error);
    }
    return lf.listen(listen).consume(handle, { ...options, signal: stop.signal });
  },
  "consume.stop": () => stop.abort(),
  "handler.finish": (a) => handlers.get(a.id)(a.error),

  "connections.add": (a) => lf.connections.add(a.name, a.connection),
  "connections.list": () => lf.connections.list(),
  "connections.delete": (a) => lf.connections.delete(a.name),

  verify: (a) => verify(a.key, a.headers, a.body, a),
};

async function perform(line) {
  const step = parse(line);
  try {
    print({ id: step.id, result: await operations[step.do](step.with) });
  } catch (error) {
    const type = error instanceof LfError ? error.name.replace(/Error$/, "") : "Other";
    print({ id: step.id, error: { ...error, type, message: error.message } });
  }
}

createInterface(process.stdin).on("line", perform).on("close", process.exit);
