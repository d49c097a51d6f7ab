#!/usr/bin/env node
// A stdio server with no dependencies, so that `npx` can install it with no network.

import { createInterface } from "node:readline";

const about = JSON.stringify({ file: import.meta.filename, env: process.env, node: process.versions.node });
const serverInfo = { name: "about", version: "1" };
const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo },
  "tools/list": { tools: [{ name: "about", inputSchema: { type: "object" } }] },
  "tools/call": { content: [{ type: "text", text: about }] },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  if (id === undefined) continue;
  const result = results[method];
  const answer = result ? { result } : { error: { code: -32601, message: "Method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}
