// The host of the project in the working folder, and a proxy that gives it one address for good.

import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { promisify } from "node:util";

export const token = readFileSync(".lf/api-token", "utf8").trim();
const hostUrl = () => JSON.parse(readFileSync(".lf/host.json", "utf8")).url;

export const run = async (...command) => (await promisify(execFile)(...command)).stdout;
export const lf = (line) => run(process.env.LF, line.split(" "));

export const request = (path, options) => fetch(hostUrl() + path, options);

/** Sends a GET, or a POST if there is a body. */
export async function api(route, body) {
  const answer = await request(`/v1/${route}`, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}` },
    body: JSON.stringify(body),
  });
  return answer.json();
}

export const call = (module, params) => api(`modules/${module}`, { method: "echo", params });

let cut = { line: "", seen: 0 };

/**
 * Closes the connection in place of the answer to the next request that starts with `line`.
 * The result counts such requests.
 */
export function cutAnswerTo(line) {
  cut = { line, seen: 0 };
  return cut;
}

/** Between two hosts, `host.json` is missing or half written. */
function connectToHost() {
  try {
    return connect(Number(new URL(hostUrl()).port), "127.0.0.1");
  } catch {
    return undefined;
  }
}

const proxy = createServer((near) => {
  const far = connectToHost();
  if (!far) return near.destroy();
  let isCut = false;
  near.on("data", (bytes) => {
    if (cut.line && String(bytes).startsWith(cut.line) && ++cut.seen === 1) isCut = true;
    far.write(bytes);
  });
  far.on("data", (bytes) => (isCut ? near.destroy() : near.write(bytes)));
  near.on("error", () => {}).on("close", () => far.destroy());
  far.on("error", () => {}).on("close", () => near.end());
});
await once(proxy.listen(0, "127.0.0.1").unref(), "listening");

export const origin = `http://127.0.0.1:${proxy.address().port}`;
export const newLink = async () => JSON.parse(await lf(`dashboard --json --url ${origin}`)).url;
