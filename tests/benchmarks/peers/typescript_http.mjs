// The TypeScript SDK on node:http: `node typescript_http.mjs json|streams PORT [wide | data]`.
// `json` is its fastest setting for sessions, and drops progress events.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { NodeStreamableHTTPServerTransport, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { build as buildWithData } from "./styles.mjs";
import { build as buildTools } from "./tools.mjs";

const [replies, port, offer] = process.argv.slice(2);
const build = offer === "data" ? buildWithData : () => buildTools(offer === "wide");
const stateless = toNodeHandler(createMcpHandler(build, { legacy: "reject" }));
const sessions = new Map();

async function openSession() {
  const transport = new NodeStreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    enableJsonResponse: replies === "json",
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
  });
  await build().connect(transport);
  return transport;
}

// Handing the SDK a parsed body spares it a web stream for each request.
function readJson(request) {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  return new Promise((resolve) => request.on("end", resolve)).then(() =>
    chunks.length ? JSON.parse(Buffer.concat(chunks)) : undefined,
  );
}

createServer(async (request, response) => {
  const body = await readJson(request);
  if (request.headers["mcp-protocol-version"] === "2026-07-28") return stateless(request, response, body);
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await openSession());
  await transport.handleRequest(request, response, body);
}).listen(Number(port), "127.0.0.1");
