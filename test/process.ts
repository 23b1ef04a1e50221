import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { listen } from "./listen.ts";
import { clientOf } from "./service.ts";

const BIN = resolve(import.meta.dirname, "../dist/cli/main.js");

/** The built `belay serve` as a process of its own, killed after the test. */
export async function spawnService(dir: string, env: Record<string, string> = {}, port = 0) {
  const child = spawn(process.execPath, [BIN, "serve", "--dir", dir, "--port", String(port)], {
    env: { PATH: process.env.PATH, BELAY_LOG_LEVEL: "silent", ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL") && exited;
  onTestFinished(async () => void (await kill()));
  const [banner] = await Promise.race([once(child.stdout, "data"), exited]);
  const [url] = /http:\/\/[\d.:]+/.exec(String(banner)) ?? [];
  if (!url) throw new Error(`the service did not start: ${banner}`);
  return { pid: child.pid, kill, exited, ...clientOf(url) };
}

/** `planningModel` as a Chat Completions server. Gives the environment that points a service at it. */
export async function servePlanningModel(planOf = (text: string) => (text.startsWith("[") ? JSON.parse(text) : [])) {
  const { url } = await listen(async (req, res) => {
    const { messages } = await json(req).catch(() => ({}));
    // The service was killed while it sent the request.
    if (!messages) return;
    const turn = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
    const text = turn[0]?.content.replace(/^(\[Belay: .*?\]\n)+/ms, "") ?? "";
    const step = planOf(text)[turn.filter(({ role }) => role === "assistant").length];
    const tool_calls = step?.map((call, index) => ({
      index,
      id: `c${index}`,
      function: { name: call.name, arguments: JSON.stringify(call.arguments ?? {}) },
    }));
    const chunk = {
      choices: [{ index: 0, delta: step ? { tool_calls } : { content: "done" }, finish_reason: "stop" }],
    };
    res.setHeader("content-type", "text/event-stream").end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  });
  return { OPENAI_BASE_URL: `${url}/v1`, BELAY_MODEL: "planning" };
}
