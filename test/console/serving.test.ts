import { describe, expect, it } from "vitest";
import { startService } from "../service.ts";

const auth = { apiKeys: [{ key: "k".repeat(32), tenant: "acme", user: "ops" }] };

describe("the console's files", () => {
  it("need no key, come under a strict policy, and are cached only if their name is hashed", async () => {
    const { request } = await startService({ files: { "belay.yaml": { auth } } });
    const page = await request("GET", "/");
    expect([page.status, page.headers.get("cache-control")]).toEqual([200, "no-store"]);
    const policy = page.headers.get("content-security-policy");
    expect(policy).toMatch(/default-src 'none'.*frame-ancestors 'none'/);
    expect(policy).not.toMatch(/unsafe|\*|data:|https?:/);

    const addresses = [...page.text.matchAll(/(?:src|href)="(.*?)"/g)].map(([, address]) => address);
    expect(addresses).toHaveLength(3);
    for (const address of addresses) {
      expect(address).toMatch(/^\.\/assets\/\w+-[\w-]{8}\.\w+$/);
      const { status, headers } = await request("GET", address.slice(1));
      expect([status, headers.get("cache-control")]).toEqual([200, "public, max-age=31536000, immutable"]);
    }
  });

  it.each(["old.js", "..%2Findex.html", "..%2F..%2Findex.js", "%00"])("do not include assets/%s", async (name) => {
    const { request } = await startService();
    const { status, headers, body } = await request("GET", `/assets/${name}`);
    expect([status, body.code, headers.get("cache-control")]).toEqual([404, "not_found", "no-store"]);
  });
});
