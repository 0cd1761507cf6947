// A server on the official SDK that speaks only the current revision: on stdio, or with the
// argument `http` on a loopback port.

import { createServer } from "node:http";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

/** @returns {McpServer} */
function build() {
  const server = new McpServer({ name: "current", version: "1" });
  const region = z.string().meta({ "x-mcp-header": "Region" });
  server.registerTool("where", { inputSchema: z.object({ region }) }, ({ region }) => ({
    content: [{ type: "text", text: region }],
  }));
  server.registerTool("grow", {}, () => {
    server.registerTool("fresh", {}, () => ({ content: [] }));
    return { content: [] };
  });
  return server;
}

if (process.argv[2] === "http") {
  const handler = createMcpHandler(build, { legacy: "reject" });
  const listener = createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? request : undefined;
    const answer = await handler.fetch(
      new Request("http://localhost/mcp", { method, headers, body, duplex: "half" }),
    );
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const chunk of answer.body ?? []) response.write(chunk);
    response.end();
  });
  listener.listen(0, "127.0.0.1", () => console.log("listening", String(listener.address().port)));
} else {
  serveStdio(build, { legacy: "reject" });
}
