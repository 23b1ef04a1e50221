import type { Client } from "../client.ts";
import { clientAt, type ServiceFlags } from "./client.ts";

/** Only the project's own service is sent the key in its `.env`. Only a command that `startsThreads` makes a `.belay/`. */
export async function connect({ dir, url }: ServiceFlags, { startsThreads = false } = {}): Promise<Client> {
  if (url !== undefined) return clientAt(url, process.env.BELAY_API_KEY?.trim());
  return (await import("./local-client.ts")).localClient(dir, startsThreads);
}
