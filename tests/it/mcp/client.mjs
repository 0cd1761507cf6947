// Uses lf with the official TypeScript SDK, and prints a report for each transport and revision.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { LF = "", MCP_URL = "", MCP_TOKEN = "" } = process.env;

/** @type {Record<string, () => import("@modelcontextprotocol/client").Transport>} */
const transports = {
  http: () =>
    new StreamableHTTPClientTransport(new URL(MCP_URL), {
      requestInit: { headers: { authorization: `Bearer ${MCP_TOKEN}` } },
    }),
  stdio: () => new StdioClientTransport({ command: LF, args: ["mcp", "--write"] }),
};

/**
 * @param {string} transport
 * @param {"legacy" | "auto"} mode
 * @returns {Promise<object>}
 */
async function report(transport, mode) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(transports[transport]());
  /** @type {(name: string, input: Record<string, unknown>, isError?: boolean) => Promise<any>} */
  const call = async (name, input, isError = false) => {
    const result = await client.callTool({ name, arguments: input });
    const [block] = result.content;
    if (result.isError !== isError || block.type !== "text") throw Error(JSON.stringify(result));
    return JSON.parse(block.text);
  };
  const revision = client.getNegotiatedProtocolVersion();
  const { tools } = await client.listTools();
  const company = { module: "acme_crm", type: "Company" };
  const fields = { Name: `${transport} ${revision}` };
  const { record } = await call("write_record", { ...company, fields });
  const seen = {
    transport,
    revision,
    tools: tools.length,
    slug: (await call("text__slugify", { text: "Hello there" })).text,
    name: (await call("read_record", { ...company, id: record.id })).fields.Name,
    failure: (await call("acme_crm__get_company", { id: "none" }, true)).error,
    unknownTool: await call("naïve", {}).catch((error) => error.code),
  };
  await client.close();
  return seen;
}

const reports = [];
for (const transport of Object.keys(transports)) {
  reports.push(await report(transport, "legacy"), await report(transport, "auto"));
}
console.log(JSON.stringify(reports));
