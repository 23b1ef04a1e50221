import type { RequestOptions } from "../../client.ts";

const DOWNLOAD_TIMEOUT_MS = 600_000;

/** Saves a file of the service's. A plain link could not send the page's key, so the file is fetched first. */
export async function download(name: string, read: (options: RequestOptions) => Promise<Response>): Promise<void> {
  const response = await read({ timeoutMs: DOWNLOAD_TIMEOUT_MS, signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
