import { once } from "node:events";
import { gzipSync } from "node:zlib";
import { fetchUrlTool } from "belay/tools";
import { describe, expect, it, vi } from "vitest";
import { mayConnect } from "../../src/net/address.ts";
import { htmlToText } from "../../src/toolbox/web/html.ts";
import { bench, failure, serve } from "./bench.ts";

/** Each look-up takes the next answer. No name here reaches a real resolver. */
const answers = vi.hoisted(() => []);
vi.mock("node:dns", () => ({
  lookup(_host, _options, done) {
    const found = answers.shift()?.map((address) => ({ address, family: 4 }));
    setImmediate(done, found ? null : Object.assign(new Error("unknown"), { code: "ENOTFOUND" }), found);
  },
}));

const fetcher = (options = { allowPrivate: ["127.0.0.1"] }) => {
  const { call } = bench(fetchUrlTool(options));
  return (url) => call("fetch_url", { url });
};

const sending = (type, body, headers = {}) =>
  serve((_, response) => response.writeHead(200, { "content-type": type, ...headers }).end(body));

describe("the address check", () => {
  const V4 =
    "0.0.0.0 127.9.9.9 10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255";
  const V6 =
    ":: ::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::7f00:1 64:ff9b::a00:1 2002:7f00:1:: 2001::1 fc00::1 fec0::1 ff02::1";
  const METADATA = [
    "169.254.169.254",
    "::ffff:169.254.169.254",
    "168.63.129.16",
    "100.100.100.200",
    "fd00:ec2::254",
    "fe80::1%eth0",
  ];

  it("lets only public addresses through", () => {
    const open = ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"];
    const all = [...open, ...V4.split(" "), ...V6.split(" "), ...METADATA, "nonsense"];
    expect(all.filter((address) => mayConnect("example.com", address))).toEqual(open);
  });

  it("opens private addresses by name, address or range", () => {
    const rules = ["*.corp.example", "wiki", "10.1.0.0/16", "fd12::1"];
    const pairs = [
      ["a.corp.example.", "10.9.9.9"],
      ["WIKI", "192.168.0.1"],
      ["x", "::ffff:10.1.2.3"],
      ["x", "fd12::1"],
    ];
    const others = [
      ["evilcorp.example", "10.9.9.9"],
      ["wiki.evil", "192.168.0.1"],
      ["x", "10.2.0.1"],
      ["x", "fd12::2"],
    ];
    expect([...pairs, ...others].filter(([host, address]) => mayConnect(host, address, rules))).toEqual(pairs);
  });

  it("opens a cloud's metadata service only to a rule that gives its address", () => {
    expect(
      METADATA.filter((address) => mayConnect("wiki", address, true) || mayConnect("wiki", address, ["wiki"])),
    ).toEqual([]);
    expect(mayConnect("x", "10.0.0.1", true)).toBe(true);
    expect(mayConnect("x", "169.254.169.254", ["169.254.169.254"])).toBe(true);
  });
});

describe("where it connects", () => {
  it("refuses this machine, however the address is spelt or found", async () => {
    const { port, requests } = await serve(() => ({}));
    answers.push(["127.0.0.1"]);
    for (const host of ["127.0.0.1", "2130706433", "0x7f.1", "127.1", "[::ffff:7f00:1]", "innocent.test"]) {
      expect(await fetcher({})(`http://${host}:${port}/`), host).toMatchObject(failure("private address"));
    }
    expect(requests).toEqual([]);
  });

  it("checks each redirect anew", async () => {
    const inner = await serve(() => ({}), "127.0.0.2");
    const { url } = await serve((request, response) => {
      const location = new URL(request.url, "http://x").searchParams.get("to") ?? request.url;
      return request.url === "/end" ? { arrived: true } : response.writeHead(302, { location }).end();
    });
    const fetch = fetcher();
    answers.push(["127.0.0.2"]);
    expect(await fetch(`${url}/?to=${inner.url}`)).toMatchObject(failure("private address"));
    expect(await fetch(`${url}/?to=http://inner.test:${inner.port}`)).toMatchObject(failure("private address"));
    expect(await fetch(`${url}/?to=file:///nothing`)).toMatchObject(failure("file: URL"));
    expect(await fetch(`${url}/again`)).toMatchObject(failure("more than 5 times"));
    expect((await fetch(`${url}/?to=/end`)).data).toMatchObject({ url: `${url}/end`, text: '{"arrived":true}' });
    expect(await fetcher({ allowPrivate: true, hosts: ["127.0.0.1"] })(`${url}/?to=${inner.url}`)).toMatchObject(
      failure("allowed hosts"),
    );
    expect(inner.requests).toEqual([]);
  });

  it("connects to the address that it checked, and looks up no second time", async () => {
    const { port, requests } = await serve(() => ({}));
    answers.push(["127.0.0.2", "127.0.0.1"], ["127.0.0.2"]);
    expect((await fetcher()(`http://shifty.test:${port}/`)).outcome).toBe("ok");
    expect(requests[0].headers.host).toBe(`shifty.test:${port}`);
    expect(answers.splice(0)).toEqual([["127.0.0.2"]]);
  });

  it("takes a range among its hosts", async () => {
    const { url } = await serve(() => ({}));
    expect((await fetcher({ allowPrivate: true, hosts: ["127.0.0.0/30"] })(url)).outcome).toBe("ok");
    expect(await fetcher({ allowPrivate: true, hosts: ["127.0.0.4/30"] })(url)).toMatchObject(failure("allowed hosts"));
  });

  it("takes no other scheme, no credentials and no rule that could never match", async () => {
    expect((await fetcher()("file:///nothing")).outcome).toBe("invalid");
    expect(await fetcher()("http://a:b@nowhere.test/")).toMatchObject(failure("password"));
    expect(await fetcher()("http://nowhere.test/")).toMatchObject(failure("no host named nowhere.test"));
    expect(() => fetchUrlTool({ hosts: ["https://example.com"] })).toThrow("no scheme or port");
  });
});

describe("what it reads", () => {
  it("turns a page into text", async () => {
    const page = `<html><head><meta charset="iso-8859-1"><title>Café &amp; status</title><style>p{}</style></head>
      <h2>Open   <b>incidents</b></h2><script>alert(1)</script><p hidden>unseen</p>
      <ul><li><p>See <a href="/i/7">this one</a></p><li>None</ul><pre>a\n  b</pre><table><tr><td>x<td>1</table>`;
    const { url } = await sending("text/html", gzipSync(Buffer.from(page, "latin1")), { "content-encoding": "gzip" });
    expect((await fetcher()(url)).text).toBe(
      `Café & status\n${url}/\n\n## Open incidents\n- See this one (${url}/i/7)\n- None\na\n  b\n| x | 1`,
    );
  });

  it("does not give the mark of an empty heading or item to the text after it", async () => {
    const { text } = await htmlToText("<h1><img src=logo.png></h1><p>One</p><ul><li><p></p></li></ul>Two");
    expect(text).toBe("One\nTwo");
  });

  it("takes an empty body that is said to be packed", async () => {
    for (const packing of ["gzip", "br"]) {
      const { url } = await sending("text/plain", "", { "content-encoding": packing });
      expect((await fetcher()(url)).outcome).toBe("ok");
    }
  });

  it("caps the size after unpacking, and says so", async () => {
    const { url } = await sending("text/plain", gzipSync("a".repeat(20_000_000)), { "content-encoding": "gzip" });
    const { data, text } = await fetcher({ allowPrivate: true, maxBytes: 100 })(url);
    expect(data).toMatchObject({ text: "a".repeat(100), truncated: true });
    expect(text).toContain("only the start");
  });

  it("gives up on a page that is nested without end, or whose links outgrow it", async () => {
    expect(await htmlToText(`<p>start</p>${"<div>".repeat(300_000)}`)).toMatchObject({
      text: "start",
      truncated: true,
    });
    const { text, truncated } = await htmlToText(
      "<a href=?>x</a>".repeat(100_000),
      new URL(`http://x.test/${"a".repeat(8000)}`),
    );
    expect(truncated).toBe(true);
    expect(text.length).toBeLessThan(20_000_000);
  });

  it("refuses what is not text", async () => {
    expect(await fetcher()((await sending("application/pdf", "%PDF")).url)).toMatchObject(failure("not text"));
  });
});

describe("failures", () => {
  it("tries again after a 503, but not after a 404", async () => {
    const { url } = await serve((_, response, count) => response.writeHead(count === 1 ? 503 : 404).end("gone"));
    expect(await fetcher()(url)).toMatchObject({ ...failure("answered 404.\n\ngone"), attempts: 2 });
  });

  it("is unavailable if the server is down, breaks off or never ends", async () => {
    const down = await serve(() => ({}));
    await once(down.server.close(), "close");
    const broken = await serve((_, response) => void response.write("start", () => response.destroy()));
    const endless = await serve((_, response) => void response.write("start"));
    const results = await Promise.all([
      fetcher()(down.url),
      fetcher()(broken.url),
      fetcher({ allowPrivate: true, timeoutMs: 100 })(endless.url),
    ]);
    expect(results).toMatchObject(Array(3).fill({ outcome: "unavailable", attempts: 3 }));
  });
});
