import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import express from "express";
import { build } from "vite";
import { expect, onTestFinished } from "vitest";
import { listen } from "../../listen.ts";
import { clientOf } from "../../service.ts";
import { startProcess } from "../components.ts";
import { gate, textOf, type withBrowser } from "../console/browser.ts";

const KEY = "the-key-of-the-portal";
const FAULT = "ERROR the disk of café-7 is full";
const LISTENING = /listening on (http:\S+)\s/;

/** Asks for a ticket about the log's error. Its first answer never ends, and its second waits for `rest` half-way. */
async function serveModel(rest: Promise<unknown>) {
  let answers = 0;
  const { url } = await listen(async (req, res) => {
    const { messages } = await json(req).catch(() => ({}));
    if (!messages) return void res.setHeader("content-type", "application/json").end('{"data":[{"id":"model"}]}');
    const write = (delta, finish_reason = null) =>
      res.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    res.setHeader("content-type", "text/event-stream");
    if (messages.at(-1).role !== "tool") {
      const title = /ERROR[^\\"]*/.exec(JSON.stringify(messages))?.[0];
      const call = { name: "open_ticket", arguments: JSON.stringify({ title }) };
      write({ tool_calls: [{ index: 0, id: "c", function: call }] }, "tool_calls");
    } else if (++answers === 1) {
      return void write({ content: "I have opened" });
    } else {
      write({ content: "The ticket" });
      await rest;
      write({ content: " is open." }, "stop");
    }
    res.end("data: [DONE]\n\n");
  });
  return { OPENAI_BASE_URL: `${url}/v1`, BELAY_MODEL: "model" };
}

/** Uses the page of examples/portal as a person would. It is built and served with the package installed in `folder`. */
export async function usePortal(folder: string, env: NodeJS.ProcessEnv, open: ReturnType<typeof withBrowser>) {
  const project = join(folder, "portal");
  cpSync(new URL("../../../examples/portal", import.meta.url), project, { recursive: true });
  await build({ root: join(project, "web"), configFile: false, logLevel: "warn" });
  const site = express().use(express.static(join(project, "web/dist")));
  const [listed, unlisted] = [await listen(site), await listen(site)];
  const auth = { apiKeys: [{ key: KEY, tenant: "a", user: "ann" }] };
  writeFileSync(join(project, "belay.yaml"), JSON.stringify({ auth, cors: { origins: [listed.url] } }));

  const rest = gate();
  const options = { cwd: project, env: { ...env, ...(await serveModel(rest.opened)) }, ready: LISTENING };
  const serve = async (port: string) => {
    const service = await startProcess(join(folder, "node_modules/.bin/belay"), ["serve", "--port", port], options);
    onTestFinished(() => service.stop());
    return service;
  };
  const first = await serve("0");
  const url = first.output().match(LISTENING)?.[1] ?? "";
  const send = async (page) => {
    await page.getByLabel("Service").fill(url);
    await page.getByLabel("API key").fill(KEY);
    await page.getByLabel("Message").fill("What is wrong?");
    const buffer = Buffer.from(`INFO started\n${FAULT}\n`);
    await page.getByLabel("Log").setInputFiles({ name: "shop.log", mimeType: "text/plain", buffer });
    await page.getByRole("button", { name: "Send" }).click();
  };

  const { page, button } = await open(listed.url, { issuer: url });
  const [answer, status] = [page.locator(".answer").last(), page.getByRole("status")];
  await send(page);
  await textOf(page.locator(".question")).toContain(`open_ticket {"title":"${FAULT}"}`);
  await button("Approve").click();
  await textOf(answer).toBe("I have opened");

  await first.stop("SIGKILL");
  await textOf(status).toBe("Reconnecting…");
  await textOf(answer).toBe("I have opened");
  await serve(new URL(url).port);
  await textOf(answer).toBe("The ticket");
  rest.open();
  await textOf(status).toBe("The run is completed.");
  await textOf(answer).toBe("The ticket is open.");

  // This page has a context of its own, since the browser reports each refusal as an error.
  const stranger = await page.context().browser().newPage();
  await stranger.goto(unlisted.url);
  await send(stranger);
  await textOf(stranger.getByRole("status")).toContain(`check that cors.origins has ${unlisted.url}`);

  const { get } = clientOf(url, KEY);
  expect((await get("/threads")).body.threads).toHaveLength(1);
  expect((await get("/writes")).body.writes).toMatchObject([{ outcome: "ok", approvedBy: ["ann"] }]);
}
