// The tools of tools.py, on the TypeScript SDK.

import { McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const WIDE = 200;
const say = (text) => ({ content: [{ type: "text", text }] });

// The SDK builds a server for each 2026-07-28 request, so whatever can be made once is made here.
const add = [
  { description: "Adds two numbers.", inputSchema: z.object({ a: z.number(), b: z.number() }) },
  async ({ a, b }) => say(String(a + b)),
];
const echo = [
  { description: "Returns its text.", inputSchema: z.object({ text: z.string() }) },
  async ({ text }) => say(text),
];
const count = [
  {
    description: "Reports progress many times, then returns its label.",
    inputSchema: z.object({ label: z.string(), events: z.number() }),
  },
  async ({ label, events }, { mcpReq }) => {
    const { progressToken } = mcpReq._meta;
    for (let progress = 1; progress <= events; progress++) {
      await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress, total: events } });
    }
    return say(label);
  },
];

export function build(wide) {
  const server = new McpServer({ name: "bench", version: "1" });
  for (const [name, tool] of Object.entries({ add, echo, count })) server.registerTool(name, ...tool);
  for (let number = 3; wide && number < WIDE; number++) server.registerTool(`add_${number}`, ...add);
  return server;
}
