// The stdio child behind every bridge: `node child.mjs [wide]`.
// Like most published servers it speaks only the sessions era, so a bridge must translate for 2026-07-28.

import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { build } from "./tools.mjs";

await build(process.argv.includes("wide")).connect(new StdioServerTransport());
