import { Client, InMemoryTransport } from "@modelcontextprotocol/client";
import { expect, onTestFinished } from "vitest";
import { createOpsServer, type OpsName, type OpsOptions } from "../../src/ops/index.ts";

/** A client of a bundled server, for the length of one test. */
export async function opsClient(name: OpsName, options: Partial<OpsOptions> = {}) {
  const [near, far] = InMemoryTransport.createLinkedPair();
  await (await createOpsServer(name, { env: {}, ...options })).connect(far);
  const client = new Client({ name: "test", version: "1" });
  await client.connect(near);
  onTestFinished(() => client.close());
  return {
    client,
    /** The data of a call that must succeed. */
    async call(tool: string, input = {}) {
      const { isError, content, structuredContent } = await client.callTool({ name: tool, arguments: input });
      expect(isError, content[0].text).toBeFalsy();
      expect(JSON.parse(content[0].text)).toEqual(structuredContent);
      return structuredContent;
    },
    /** The text of a call that must fail. */
    async failure(tool: string, input = {}) {
      const { isError, content } = await client.callTool({ name: tool, arguments: input });
      expect(isError, content[0].text).toBe(true);
      return content[0].text;
    },
  };
}
