import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterEach, describe, expect, it, vi } from "vitest";
import { Cookies } from "../../src/net/cookies.ts";
import { httpClients } from "../../src/net/http-client.ts";
import { proxyFor } from "../../src/net/proxy.ts";
import { proxyRulesOf } from "../../src/net/settings.ts";
import { folder } from "../config/folder.ts";
import { listen } from "../listen.ts";
import { behindTls, certificate, MUTUAL, TRUSTING, tunnelProxy } from "./network.ts";

const clientFor = httpClients({ connectTimeoutMs: 10_000 });
const get = async (url: string, settings) => text((await clientFor(settings).request(new URL(url))).body);
const echo = () => listen(({ headers }, response) => response.end(`hello ${headers["proxy-authorization"] ?? "you"}`));
const notSent = (words: string) => ({ wasSent: false, message: expect.stringContaining(words) });

afterEach(() => vi.unstubAllEnvs());

describe("a proxy", () => {
  it("gets its password, which the server does not, and looks the host up itself", async () => {
    const [{ port }, proxy] = [await echo(), await tunnelProxy({ login: "ann:p@ss" })];
    const settings = { proxy: proxy.url.replace("//", "//ann:p%40ss@") };
    expect(await get(`http://inner.invalid:${port}`, settings)).toBe("hello you");
    expect(proxy.tunnels).toEqual([`inner.invalid:${port}`]);
  });

  it("may itself speak TLS, in front of a server that does too", async () => {
    const proxy = await behindTls((await tunnelProxy()).url);
    const url = await behindTls((await echo()).url);
    expect(await get(url, { proxy, tls: TRUSTING })).toBe("hello you");
    await expect(get(url, { proxy })).rejects.toMatchObject(notSent(`${new URL(proxy).host} is not trusted`));
  });

  it("that refuses the tunnel is named, without its password, and the request was not sent", async () => {
    const [{ url }, proxy] = [await echo(), await tunnelProxy({ login: "ann:right" })];
    const error = await get(url, { proxy: proxy.url.replace("//", "//ann:wrong-secret@") }).catch((error) => error);
    expect(error).toMatchObject(notSent(`the proxy at ${new URL(proxy.url).host}`));
    expect(error.message).toMatch(/HTTP 407.*password/);
    expect(error.message).not.toContain("wrong-secret");
  });

  it("that is down, or never answers, is blamed and not the server", async () => {
    const [{ url }, proxy] = [await echo(), await listen(() => {})];
    proxy.http.on("connect", () => {});
    const impatient = httpClients({ connectTimeoutMs: 50 })({ proxy: proxy.url });
    await expect(impatient.request(new URL(url))).rejects.toMatchObject(notSent("failed: the connection timed out"));
    await proxy.stop();
    await expect(get(url, { proxy: proxy.url })).rejects.toMatchObject({ ...notSent("the proxy at"), code: undefined });
  });

  it("comes from the environment only with `env`", async () => {
    const [{ url }, proxy] = [await echo(), await tunnelProxy()];
    for (const [name, value] of Object.entries({ http_proxy: proxy.url, no_proxy: "", NO_PROXY: "" }))
      vi.stubEnv(name, value);
    await get(url, {});
    expect(proxy.tunnels).toHaveLength(0);
    await get(url, { proxy: "env" });
    expect(proxy.tunnels).toHaveLength(1);
  });

  it.each([
    ["https://a.example.com", "", true],
    ["https://a.example.com", "*", false],
    ["https://a.example.com", "other.test, .EXAMPLE.com", false],
    ["https://example.com", "*.example.com", false],
    ["https://badexample.com", "example.com", true],
    ["https://example.com", "example.com:443", false],
    ["https://example.com:8443", "example.com:443", true],
    ["http://10.1.2.3", "10.0.0.0/8", false],
    ["http://11.1.2.3", "10.0.0.0/8,11.0.0.0/99", true],
    ["http://example.com", "10.0.0.0/8", true],
    ["http://[::1]:80", "::1", false],
    ["http://127.0.0.1:9", "127.0.0.1:9", false],
  ])("for %s with NO_PROXY=%s is used: %s", (url, NO_PROXY, isUsed) => {
    const proxy = proxyFor(proxyRulesOf({ HTTPS_PROXY: "proxy.test:3128", NO_PROXY }), new URL(url));
    expect(proxy?.href).toBe(isUsed ? "http://proxy.test:3128/" : undefined);
  });
});

describe("TLS", () => {
  it("trusts an authority only for the settings that name it", async () => {
    const url = await behindTls((await echo()).url);
    expect(await get(url, { tls: TRUSTING })).toBe("hello you");
    const advice = `the certificate of ${new URL(url).host} is not trusted; set "tls.caFile"`;
    await expect(get(url, {})).rejects.toMatchObject(notSent(advice));
  });

  it("presents a client certificate, and names the setting if one is wanted", async () => {
    const url = await behindTls((await echo()).url, { requestCert: true });
    expect(await get(url, { tls: MUTUAL })).toBe("hello you");
    await expect(get(url, { tls: TRUSTING })).rejects.toThrow('set "tls.certFile" and "tls.keyFile"');
  });

  it.each([
    ["client", "is for another name"],
    ["expired", "is not valid today"],
  ])("refuses the %s certificate, also through a proxy", async (name, why) => {
    const url = await behindTls((await echo()).url, { name });
    for (const proxy of [undefined, (await tunnelProxy()).url])
      await expect(get(url, { tls: TRUSTING, proxy })).rejects.toMatchObject(notSent(`${new URL(url).host} ${why}`));
  });

  it.each([
    [{ caFile: certificate("missing.crt") }, '"tls.caFile" cannot be read'],
    [{ caFile: certificate("client.key") }, '"tls.caFile" holds no certificate'],
    [{ ...MUTUAL, keyFile: certificate("server.key") }, '"tls.keyFile" is not the unencrypted PEM key'],
  ])("names the setting of a bad file", async (tls, words) => {
    await expect(get(await behindTls((await echo()).url), { tls })).rejects.toMatchObject(notSent(words));
  });

  it("reads a file again when it has been replaced", async () => {
    const url = await behindTls((await echo()).url);
    const tls = { caFile: join(folder({}), "ca.crt") };
    copyFileSync(certificate("client.crt"), tls.caFile);
    await expect(get(url, { tls })).rejects.toThrow("is not trusted");
    copyFileSync(certificate("ca.crt"), tls.caFile);
    expect(await get(url, { tls })).toBe("hello you");
  });
});

describe("cookies", () => {
  const url = new URL("http://lb.test/mcp");

  it("follow the configured ones, within their path and lifetime", async () => {
    const cookies = new Cookies();
    await cookies.store(["a=1", "b=2; Path=/other", "c=3; Domain=else.test", "d=4", "e=\u20ac", "d=; Max-Age=0"], url);
    expect(cookies.addTo({ cookie: "own=0" }, url)).toEqual({ cookie: "own=0; a=1" });
  });

  it("are at most the newest 50", async () => {
    const cookies = new Cookies();
    for (let i = 0; i < 60; i++) await cookies.store([`c${i}=1`], url);
    const sent = cookies.addTo({}, url).cookie.split("; ");
    expect([sent.length, sent[0]]).toEqual([50, "c10=1"]);
  });
});
