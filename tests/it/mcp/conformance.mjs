// Runs the official conformance suite, and prints how the scenarios that apply to lf went. The other
// scenarios need prompts, resources, sessions, or tools that only the suite's own server has.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";

const { MCP_URL = "", MCP_TOKEN = "" } = process.env;

/** @type {Record<string, string[]>} */
const scenarios = {
  "2025-11-25": ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"],
  "2026-07-28": [
    "server-stateless",
    "tools-list",
    "http-header-validation",
    "caching",
    "dns-rebinding-protection",
    "server-sse-multiple-streams",
  ],
};

/** The checks of those scenarios that need such things too. */
const inapplicable = [
  "sep-2549-prompts-list-caching-hints",
  "sep-2549-resources-list-caching-hints",
  "sep-2549-resources-templates-list-caching-hints",
  "sep-2575-server-rejects-undeclared-capability",
  "sep-2575-missing-capability-http-400",
  "sep-2575-http-server-no-independent-requests-on-stream",
  "sep-2575-server-no-log-without-loglevel",
];

// The suite cannot send a token, so this adds one and changes nothing else.
const proxy = createServer((incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${MCP_TOKEN}` };
  const onward = request(MCP_URL, { method: incoming.method, headers }, (answer) =>
    answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers)),
  );
  incoming.pipe(onward);
});
await once(proxy.listen(0, "127.0.0.1"), "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (proxy.address());

const report = { passed: 0, failed: /** @type {unknown[]} */ ([]) };
for (const [revision, names] of Object.entries(scenarios)) {
  const suite = ["node_modules/.bin/conformance", "server", "--suite", "all", "-o", revision];
  const target = ["--url", `http://127.0.0.1:${port}/mcp`, "--spec-version", revision];
  await once(spawn(process.execPath, [...suite, ...target], { stdio: "ignore" }), "exit");
  for (const name of names) {
    const folder = readdirSync(revision).find((own) => own.startsWith(`server-${name}-2`));
    /** @type {{id: string, status: string}[]} */
    const checks = JSON.parse(readFileSync(`${revision}/${folder}/checks.json`, "utf8"));
    for (const check of checks.filter(({ id }) => !inapplicable.includes(id))) {
      if (check.status === "SUCCESS") report.passed += 1;
      if (["FAILURE", "WARNING"].includes(check.status)) report.failed.push(check);
    }
  }
}
console.log(JSON.stringify(report));
proxy.close();
proxy.closeAllConnections();
