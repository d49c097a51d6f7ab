// Version 1 of the TypeScript SDK as a command.
//
//   node client.mjs streamable_http|sse URL CALLS_JSON
//   node client.mjs stdio ENTRY_JSON CALLS_JSON
//
// MCP_KEY is sent as a bearer token. ENTRY_JSON is an entry of an mcpServers file, started as a desktop application
// built on this SDK starts it: with the entry's `env` and a few basic variables.
// Prints {"tools": [NAME, ...], "texts": [...]}, with one text for each call. A call that fails ends the program.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [kind, target, calls] = process.argv.slice(2);
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.MCP_KEY}` } } };
const transport = {
  streamable_http: () => new StreamableHTTPClientTransport(new URL(target), options),
  sse: () => new SSEClientTransport(new URL(target), options),
  stdio: () => new StdioClientTransport(JSON.parse(target)),
}[kind]();

const client = new Client({ name: "moorage-tests", version: "1" });
await client.connect(transport);
try {
  const { tools } = await client.listTools();
  const texts = [];
  for (const call of JSON.parse(calls)) {
    const result = await client.callTool(call);
    if (result.isError) throw new Error(JSON.stringify(result));
    texts.push(result.content[0].text);
  }
  console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), texts }));
  await transport.terminateSession?.();
} finally {
  await client.close();
}
