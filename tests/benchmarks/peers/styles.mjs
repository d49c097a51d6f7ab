// The server `with_data` of styles.py, on the TypeScript SDK.

import { McpServer, ResourceTemplate } from "@modelcontextprotocol/server";
import { z } from "zod";

const ROWS = 100;
const orders = Array.from({ length: ROWS }, (_, number) => ({
  number,
  customer: `Customer ${number}`,
  total: number + 0.5,
  paid: true,
  tags: ["a", "b"],
}));
const order = z.object({
  number: z.number(),
  customer: z.string(),
  total: z.number(),
  paid: z.boolean(),
  tags: z.array(z.string()),
});
const page = [
  { inputSchema: z.object({ label: z.string() }), outputSchema: z.object({ label: z.string(), orders: z.array(order) }) },
  async ({ label }) => {
    const structuredContent = { label, orders };
    return { content: [{ type: "text", text: JSON.stringify(structuredContent) }], structuredContent };
  },
];
const note = [
  new ResourceTemplate("notes://{name}", { list: undefined }),
  {},
  async (uri, { name }) => ({ contents: [{ uri: uri.href, mimeType: "text/plain", text: `A note on ${name}` }] }),
];

export function build() {
  const server = new McpServer({ name: "bench", version: "1" });
  server.registerTool("orders", ...page);
  server.registerResource("note", ...note);
  return server;
}
