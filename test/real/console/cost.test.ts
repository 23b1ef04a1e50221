import { expect, it } from "vitest";
import { answers, projectWith } from "../../budgets/provider.ts";
import { provider } from "../../models/provider.ts";
import { startService } from "../../service.ts";
import { textOf, withBrowser } from "./browser.ts";

const open = withBrowser();

it("shows an answer's cost, a run that stopped for its budget, and the day's spend", async () => {
  const usage = { prompt_tokens: 1000, completion_tokens: 100, prompt_tokens_details: { cached_tokens: 800 } };
  const { baseUrl } = await provider(answers("fine", usage));
  const budgets = { tenantPerDay: { tokens: 2000, usd: 5 } };
  const { url, chat } = await startService({ files: projectWith(baseUrl, budgets) });
  for (const message of ["first", "second"]) await chat(message, { threadId: "t" });
  const { page, main } = await open(`${url}/#/threads/t`);
  await textOf(main).toMatch(/1,100 tokens \(800 cached\) · \$0\.003.*stopped for the tenant's budget for today/);

  await page.getByRole("link", { name: "KPIs" }).click();
  const region = (name: string) => page.getByRole("region", { name, exact: true });
  await textOf(region("Today's budget")).toMatch(/Dollars: \$0\.003 of \$5\.00 Tokens: 1,100 of 2,000/);
  await textOf(region("Cost")).toMatch(/^Cost \$0\.003/);
  await textOf(region("Tokens")).toContain("800 were cached");
  await textOf(region("By expert")).toMatch(/Tokens Cost probe 2 .* 1,100 \$0\.003/);
  expect((await region("Cost").locator(".bar .fill-main").boundingBox()).height).toBeGreaterThan(10);
});
