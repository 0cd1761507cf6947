"""Uses lf with the official Python SDK, and prints a report for each transport and revision."""

import asyncio
import json
import os
from typing import Any

import httpx2
from jsonschema import Draft202012Validator
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent


async def report(transport: str, client: Client) -> dict[str, Any]:
    schemas = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)

    async def call(name: str, arguments: dict[str, Any], is_error: bool = False) -> Any:
        Draft202012Validator(schemas[name]).validate(arguments)
        result = await client.call_tool(name, arguments)
        block = result.content[0]
        assert result.is_error == is_error and isinstance(block, TextContent), result
        return json.loads(block.text)

    company = {"module": "acme_crm", "type": "Company"}
    fields = {"Name": f"{transport} {client.protocol_version}"}
    described = await call("describe", {"module": "acme_crm", "name": "Company"})
    Draft202012Validator(described["writableFields"]).validate(fields)
    record = (await call("write_record", {**company, "fields": fields}))["record"]
    unknown_tool = None
    try:
        await client.call_tool("naïve", {})
    except MCPError as error:
        unknown_tool = error.code
    return {
        "transport": transport,
        "revision": client.protocol_version,
        "tools": len(schemas),
        "slug": (await call("text__slugify", {"text": "Hello there"}))["text"],
        "name": (await call("read_record", {**company, "id": record["id"]}))["fields"]["Name"],
        "failure": (await call("acme_crm__get_company", {"id": "none"}, is_error=True))["error"],
        "unknownTool": unknown_tool,
    }


async def main() -> None:
    reports = []
    headers = {"authorization": f"Bearer {os.environ['MCP_TOKEN']}"}
    stdio = StdioServerParameters(command=os.environ["LF"], args=["mcp", "--write"])
    async with httpx2.AsyncClient(headers=headers) as http:
        for transport in ["http", "stdio"]:
            for mode in ["legacy", "auto"]:
                server = (
                    streamable_http_client(os.environ["MCP_URL"], http_client=http)
                    if transport == "http"
                    else stdio
                )
                async with Client(server, mode=mode) as client:
                    reports.append(await report(transport, client))
    print(json.dumps(reports))


asyncio.run(main())
