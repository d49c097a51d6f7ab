// The official TypeScript client as a command: connects, lists the tools, makes calls and prints JSON.
//
//   node client.mjs FRONT TARGET CALLS_JSON
//
// TARGET is the endpoint's URL or, for the stdio fronts, a command as a JSON array.
// CALLS_JSON is [{"name": ..., "arguments": {...}}, ...]. MCP_KEY, if set, is sent as a bearer token.
// MCP_CAPABILITIES, if set, is the JSON of the capabilities that the client declares.
// Prints {"protocolVersion": ..., "tools": [...], "results": [...]}, with one result for each call.
// A call that ends in a JSON-RPC error gives {"error": {"code": ..., "message": ...}}.

import { Client, ProtocolError, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const key = process.env.MCP_KEY;
const options = key ? { authProvider: { token: async () => key } } : {};

const http = (url) => new StreamableHTTPClientTransport(new URL(url), options);
const sse = (url) => new SSEClientTransport(new URL(url), options);
const stdio = (json) => {
  const [command, ...args] = JSON.parse(json);
  return new StdioClientTransport({ command, args, env: process.env });
};

const STATELESS = { pin: "2026-07-28" };
const FRONTS = {
  sessions: [http, "legacy"],
  stateless: [http, STATELESS],
  sse: [sse, "legacy"],
  stdio: [stdio, "legacy"],
  "stdio-stateless": [stdio, STATELESS],
  // Whatever the SDK does when it is told nothing.
  default: [http, undefined],
  // Asks for 2026-07-28, and opens a session if that is declined.
  auto: [http, "auto"],
};

const [front, target, calls = "[]"] = process.argv.slice(2);
if (!Object.hasOwn(FRONTS, front) || !target) {
  console.error(`Usage: node client.mjs ${Object.keys(FRONTS).join("|")} TARGET CALLS_JSON`);
  process.exit(2);
}

function asAnswer(error) {
  if (!(error instanceof ProtocolError)) throw error;
  return { error: { code: error.code, message: error.message } };
}

const [open, mode] = FRONTS[front];
const transport = open(target);
const capabilities = JSON.parse(process.env.MCP_CAPABILITIES ?? "{}");
const client = new Client({ name: "moorage-tests", version: "1" }, { capabilities, versionNegotiation: mode && { mode } });
await client.connect(transport);
try {
  const { tools } = await client.listTools();
  const results = [];
  for (const call of JSON.parse(calls)) results.push(await client.callTool(call).catch(asAnswer));
  console.log(JSON.stringify({ protocolVersion: client.getNegotiatedProtocolVersion(), tools, results }));
  await transport.terminateSession?.();
} finally {
  await client.close();
}
