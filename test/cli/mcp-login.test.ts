import { expect, it } from "vitest";
import { peopleAt, startAuthorizationServer, startProtectedServer } from "../mcp/oauth/world.ts";
import { projectFolder } from "../service.ts";
import { belay, serving, yamlExpert } from "./binary.ts";

it("points to the console, and the other commands then use the sign-in", async () => {
  const tickets = await startProtectedServer(await startAuthorizationServer());
  const { dir: cwd } = projectFolder({
    "mcp-config/servers.json": { mcpServers: { tickets: { url: tickets.url } } },
    "experts/probe.yaml": yamlExpert("probe", "tickets"),
  });
  const run = (...args: string[]) => belay(args, { cwd });
  const [stopped, unknown] = await Promise.all([run("mcp", "login", "tickets"), run("mcp", "login", "tikets")]);
  expect(stopped).toMatchObject({ code: 1, stderr: expect.stringContaining("belay serve") });
  expect(unknown).toMatchObject({ code: 1, stderr: expect.stringContaining('there are "tickets"') });

  const { url } = await serving(cwd);
  const [login, chat, doctor] = await Promise.all([
    run("mcp", "login", "tickets"),
    run("chat", "probe", "Who am I?"),
    run("doctor", "--no-model"),
  ]);
  expect(login).toMatchObject({ code: 0, stdout: `${url}/#/servers/tickets\n` });
  expect(chat.screen).toContain("belay mcp login tickets");
  expect(doctor).toMatchObject({ code: 0, screen: expect.stringContaining("belay mcp login tickets") });

  await peopleAt(url).ann.signIn();
  expect((await run("mcp", "call", "tickets", "whoami")).stdout).toBe("whoami as ann\n");
});
