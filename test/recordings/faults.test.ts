import { expect, it } from "vitest";
import { belay } from "../cli/binary.ts";
import { startService } from "../service.ts";

const files = {
  "experts/probe.ts": `import { AgentFlow } from "belay";
export default class extends AgentFlow {
  name = "probe";
  description = "Fails.";
  prompt = (ctx) => ctx.context.team.name;
}`,
  "evals/a.yaml": { expert: "probe", message: "Hello", expect: { maxSteps: 2 } },
};
const FAULT = "Fault at experts/probe.ts:5: TypeError: Cannot read properties of undefined (reading 'name')";

it("prints the file and line of a fault in an expert's code, in a replay and once for a case", async () => {
  const { dir, write, chat, get } = await startService({ files });
  const { threadId } = (await chat("Hello")).body;
  write("a.json", (await get(`/threads/${threadId}/export`)).text);
  const ran = await Promise.all([
    belay(["replay", "a.json"], { cwd: dir }),
    belay(["eval", "--repeat", "2", "--json"], { cwd: dir }),
  ]);
  expect(ran.map(({ code, stderr }) => [code, stderr.trim()])).toEqual([
    [1, FAULT],
    [1, FAULT],
  ]);
}, 180_000);
