import { pino } from "pino";
import { expect, it, vi } from "vitest";
import SentinelExpert from "../../experts/sentinel.ts";
import { listen } from "../listen.ts";
import { startService } from "../service.ts";

it("marks a remedy whose reply OpenSearch lost as unknown, and logs ids but no content", async () => {
  const lose = vi.fn((_request, response) => response.destroy());
  const indices = { "customer-list": { state: "open", settings: {} } };
  const { url } = await listen((request, response) =>
    request.method === "GET"
      ? response.end(JSON.stringify({ cluster_name: "shop", metadata: { indices } }))
      : lose(request, response),
  );
  const lines: object[] = [];
  const { belay } = await startService({
    experts: [SentinelExpert],
    logger: pino({}, { write: (line) => void lines.push(JSON.parse(line)) }),
    mcpServers: {
      opensearch: { builtin: "opensearch", env: { OPENSEARCH_URL: url } },
      kpi: { builtin: "kpi" },
      system: { builtin: "system" },
    },
  });
  const { threadId, runId, interrupts } = await belay.chat(
    "sentinel",
    "os.set_replicas index=customer-list replicas=0",
  );
  const reply = await belay.resume(threadId, { [`${interrupts[0]?.id}`]: { approved: true } });
  expect(reply.toolCalls).toMatchObject([{ outcome: "unknown", attempts: 1 }]);
  expect(lose).toHaveBeenCalledOnce();
  for (const msg of ["question answered", "tool call unknown", "run completed"]) {
    expect(lines).toContainEqual(expect.objectContaining({ msg, threadId, runId, tenant: "local" }));
  }
  expect(JSON.stringify(lines)).not.toContain("customer-list");
});
