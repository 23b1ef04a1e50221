import { scriptedModel } from "belay/testing";
import { expect, it } from "vitest";
import { startWorld } from "../../mcp/oauth/world.ts";
import { keyOf } from "../../teams/team.ts";
import { textOf, withBrowser } from "./browser.ts";

const open = withBrowser();

const model = scriptedModel(({ messages, tools = [] }) => {
  if (messages.at(-1).role === "tool") return `The server says: ${messages.at(-1).content}`;
  return tools.some(({ name }) => name === "tickets__whoami")
    ? { calls: [{ name: "tickets__whoami" }] }
    : "I cannot look.";
});

async function logIn({ page, button }, name: string) {
  await page.getByLabel("Name", { exact: true }).fill(name);
  await button("Log in").click();
}

async function tabAt({ url, issuer }, user: string, page = "") {
  const tab = await open(`${url}/${page}`, { issuer: issuer.url });
  await tab.signIn(keyOf(user));
  return tab;
}

it("signs in from the reply, gives the answer, asks the next user for their own, and signs out", async () => {
  const world = await startWorld({ model });
  const ann = await tabAt(world, "ann");
  await ann.say("Who am I?");
  await ann.button("Sign in to tickets").click();
  await logIn(ann, "ann");
  await ann.button("Ask again").click();
  await textOf(ann.main).toContain("The server says: whoami as ann");

  const bob = await tabAt(world, "bob", "#/servers/tickets");
  await textOf(bob.main).toMatch(/needs sign-in.*You are not signed in/);
  await bob.button("Sign in to tickets").click();
  await logIn(bob, "nobody");
  await textOf(bob.main).toMatch(/You were not signed in.*access_denied/);
  await bob.page.getByRole("link", { name: "Back to Belay's servers" }).click();
  await bob.button("Sign in to tickets").waitFor();

  await ann.page.getByRole("link", { name: "Servers" }).click();
  await ann.button("Sign out of tickets").click();
  await textOf(ann.main).toContain("You are not signed in");
});

it("finishes a sign-in that was begun outside the browser only for the person who began it", async () => {
  const world = await startWorld({ model });
  const ann = await tabAt(world, "ann");
  await ann.page.goto((await world.bob.begin()).body.url);
  await logIn(ann, "ann");
  await textOf(ann.main).toContain("begun by someone else");
  expect([(await world.bob.server()).signIn.state, world.issuer.grants]).toEqual(["signed_out", []]);

  await ann.page.context().clearCookies();
  await ann.page.goto((await world.ann.begin()).body.url);
  await logIn(ann, "ann");
  await textOf(ann.main).toContain("You are signed in");
});
