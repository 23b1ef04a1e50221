import type { CookieJar } from "tough-cookie";

/** A browser must keep this many for each host. Servers refuse a request whose headers grow without end. */
const MAX_COOKIES = 50;
const USABLE = /^[\x20-\x7e]{1,4096}$/;

/** The cookies that one client has been given. The library is loaded only once a server sets one. */
export class Cookies {
  #jar: CookieJar | undefined;

  /** Adds the cookies for `url` to any that `headers` has already. */
  addTo(headers: Record<string, string>, url: URL): Record<string, string> {
    const kept = this.#jar?.getCookieStringSync(url.href);
    return kept ? { ...headers, cookie: headers.cookie ? `${headers.cookie}; ${kept}` : kept } : headers;
  }

  /** Stores the `Set-Cookie` headers of a response from `url`, and skips those that are not valid. */
  async store(setCookies: readonly string[], url: URL): Promise<void> {
    const { CookieJar } = await import("tough-cookie");
    this.#jar ??= new CookieJar();
    const jar = this.#jar;
    for (const header of setCookies) if (USABLE.test(header)) jar.setCookieSync(header, url, { ignoreError: true });
    const oldest = (await jar.store.getAllCookies()).slice(0, -MAX_COOKIES);
    for (const { domain, path, key } of oldest) await jar.store.removeCookie(domain, path, key);
  }
}
