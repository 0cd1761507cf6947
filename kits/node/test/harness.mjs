import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { createService } from "@lf/kit";

/** A loopback server for one test. `respond` gives `[status, headers, body]`. */
export async function mock(t, respond) {
  const server = createServer(async (request, response) => {
    const [status, headers, body] = await respond(request, await text(request));
    response.writeHead(status, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** The answer to one call of `handler`, in this process. */
export async function answer(handler, request) {
  const service = createService({ adapterType: "test", methods: { run: handler } });
  return JSON.parse(await service.answer(JSON.stringify({ method: "run", ...request })));
}

/** Starts a module's process, and gives a function that calls it. */
export async function start(t, program, ...args) {
  const env = { PATH: process.env.PATH, LF_EXIT_WITH_PARENT: "1" };
  const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => child.stdin.end());
  for await (const line of createInterface(child.stdout)) {
    const url = line.replace("listening ", "http://127.0.0.1:");
    return async (method, params) => {
      const body = JSON.stringify({ method, params });
      return (await fetch(url, { method: "POST", body })).json();
    };
  }
  throw new Error("the module ended without listening");
}
