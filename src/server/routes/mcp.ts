import { z } from "zod";
import { MAX_MCP_VALUES } from "../mcp/message.ts";
import { RESOURCE_METADATA_PATH, resourceMetadataOf } from "../mcp/resource-metadata.ts";
import { type Route, route } from "../route.ts";

export const mcpRoutes: Route[] = [
  route("post", "/mcp", {
    summary: "Each of your experts as an MCP tool, over Streamable HTTP.",
    body: z.unknown().describe("A JSON-RPC message, or a batch of them."),
    maxValues: MAX_MCP_VALUES,
    produces: ["application/json", "text/event-stream"],
    async handle({ host, caller, body, req, res }) {
      const { serveMcp } = await import("../mcp/http.ts");
      await serveMcp(host, caller, body, req, res);
    },
  }),
  // Clients look under the path of `/mcp` first, and then at the root.
  ...[`${RESOURCE_METADATA_PATH}/mcp`, RESOURCE_METADATA_PATH].map((path) =>
    route("get", path, {
      public: true,
      summary: "Which issuer gives tokens for /mcp, so that an MCP client can sign in.",
      reply: "ResourceMetadata",
      handle: ({ host, req }) => resourceMetadataOf(req, host.config),
    }),
  ),
];
