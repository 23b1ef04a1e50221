import { scriptedModel, testMcpServer } from "belay/testing";
import { expect, onTestFinished } from "vitest";
import { startService } from "../service.ts";

export const call = (name: string, args: object = {}) => ({ calls: [{ name, arguments: args }] });

/** A service whose expert `probe` has the server `ops`, and whose model plays `steps`. */
export async function recorder(steps, { tools = {}, entry = {}, files = {}, ...options } = {}) {
  const depths = [90, 40, 0];
  const server = await testMcpServer({
    tools: {
      queue_depth: { readOnly: true, run: () => String(depths.shift()) },
      get_pod: { readOnly: true, run: ({ name }) => ({ pod: name }) },
      "node.drain": { destructive: true, run: () => "drained" },
      ...tools,
    },
  });
  onTestFinished(() => server.stop());
  const serve = (changes: object) => ({ mcpServers: { ops: { ...server.entry, ...entry, ...changes } } });
  const service = await startService({
    files: {
      "mcp-config/ops.json": serve({}),
      "experts/probe.yaml": { name: "probe", prompt: "Look.", mcpServers: ["ops"] },
      ...files,
    },
    model: scriptedModel(steps),
    ...options,
  });
  // On a slow machine the service starts before its server has answered.
  const client = service.as(files["belay.yaml"]?.auth?.apiKeys[0].key);
  const stateOfOps = async () =>
    (await client.get("/mcp/servers")).body.servers.find(({ name }) => name === "ops").state;
  await expect.poll(stateOfOps, { timeout: 50_000 }).not.toBe("connecting");
  return {
    ...service,
    server,
    changeEntry: (changes: object) => service.write("mcp-config/ops.json", serve(changes)),
    exported: async (threadId: string) => (await service.get(`/threads/${threadId}/export`)).body,
    answer: ({ threadId, interrupts }, answer: unknown) =>
      service.belay.resume(threadId, { [interrupts[0].id]: answer }),
    /** The options of a replay in the same project. */
    playing: (steps) => ({ dir: service.dir, env: {}, experts: options.experts, model: scriptedModel(steps) }),
  };
}
