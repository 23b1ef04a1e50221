import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import express from "express";
import { describe, expect, it } from "vitest";
import { gate, hangAfter, plan, planningModel } from "./harness.ts";
import { listen } from "./listen.ts";
import { clientOf, expertWith, projectFolder, startService } from "./service.ts";

describe("a class that is passed to createBelay", () => {
  const source = (className: string) => `import { AgentFlow } from "belay";
    export default class ${className} extends AgentFlow { name = "greeter"; description = ""; prompt() { return ""; } }`;

  /** Runs a program that has the package installed, and gives the problems at its start and after a reload. */
  async function problemsOf(imported: string, files: Record<string, string>) {
    const { dir } = projectFolder({
      ...files,
      "package.json": { type: "module" },
      "main.js": `import { createBelay } from "belay";
        import Greeter from "./${imported}";
        const belay = await createBelay({ env: {}, experts: [Greeter], database: ":memory:", logLevel: "silent" });
        console.log(JSON.stringify([...belay.problems, ...(await belay.reload())].map(({ message }) => message)));
        await belay.close();`,
    });
    mkdirSync(join(dir, "node_modules"));
    symlinkSync(resolve(import.meta.dirname, ".."), join(dir, "node_modules", "belay"), "junction");
    return JSON.parse((await promisify(execFile)(process.execPath, ["main.js"], { cwd: dir })).stdout);
  }

  it("does not clash with its own file in experts/", async () => {
    expect(await problemsOf("experts/greeter.js", { "experts/greeter.js": source("") })).toEqual([]);
  });

  it("does not clash with the file that it was compiled from", async () => {
    const files = { "experts/greeter.ts": source("Greeter"), "dist/experts/greeter.js": source("Greeter") };
    expect(await problemsOf("dist/experts/greeter.js", files)).toEqual([]);
  });

  it("clashes with another class, however alike", async () => {
    const files = { "experts/greeter.js": source("Greeter"), "greeter.js": source("Greeter") };
    const clash = 'the name "greeter" is taken by the expert in code';
    expect(await problemsOf("greeter.js", files)).toEqual([clash, clash]);
  });
});

const restart = defineTool({ name: "restart", description: "", approval: { role: "lead" }, run: () => "done" });
const asking = { experts: [expertWith({ tools: [restart], model: planningModel() })] };
const RESTART = plan([{ name: "restart" }]);

it("says how to write a call that is written wrongly, and never runs it as the local user", async () => {
  const { belay, get } = await startService(asking);
  for (const options of [{ tenant: "acme", user: "ann" }, { as: "ann" }, { as: { user: "ann" } }])
    await expect(belay.chat("probe", "Hi", options)).rejects.toThrow("{ as: { tenant, user, roles } }");
  await expect(belay.chat("probe", { message: "Hi" })).rejects.toThrow("the message must be text");
  expect((await get("/threads")).body.threads).toEqual([]);

  const paused = await belay.chat("probe", RESTART);
  for (const args of [
    [paused.threadId, { approved: true }],
    [paused.threadId, true],
    [paused, {}],
  ])
    await expect(belay.resume(...args)).rejects.toThrow("{ [interrupt.id]: answer }");
});

it("gives the local user the localRoles, as the HTTP API does", async () => {
  const { belay } = await startService({ ...asking, localRoles: ["lead"] });
  const { threadId, interrupts } = await belay.chat("probe", RESTART);
  const answers = { [interrupts[0].id]: { approved: true } };
  const as = { tenant: "local", user: "local" };
  await expect(belay.resume(threadId, answers, { as })).rejects.toMatchObject({ code: "forbidden" });
  expect((await belay.resume(threadId, answers)).answer).toBe("saw: done");
});

it("cancels a run for its owner only", async () => {
  const { belay } = await startService(asking);
  const as = { tenant: "acme", user: "ann" };
  const { threadId } = await belay.chat("probe", RESTART, { as });
  await expect(belay.cancel(threadId, { as: { ...as, user: "bob" } })).rejects.toMatchObject({ code: "not_found" });
  expect(await belay.cancel(threadId, { as })).toMatchObject({ status: "cancelled" });
  expect(await belay.cancel(threadId, { as })).toBeUndefined();
});

it("ends a mounted handler's stream when it closes, and refuses later messages", async () => {
  const asked = gate();
  const { belay } = await startService({ experts: [expertWith({ model: scriptedModel(hangAfter(asked.open)) })] });
  const { url } = await listen(express().use(express.json()).use("/belay", belay.handler));
  const streamed = clientOf(`${url}/belay`).chat("Hi", { stream: true });
  await asked.opened;
  await Promise.all([belay.close(), belay.close()]);
  expect((await streamed).text).toContain("shutting_down");
  await expect(belay.chat("probe", "Hi")).rejects.toMatchObject({ code: "shutting_down" });
});
