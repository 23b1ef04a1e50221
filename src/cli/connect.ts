import { Client, type ServiceFlags } from "./client.ts";

/** Only the project's own service is sent the key in its `.env`. */
export async function connect({ dir, url }: ServiceFlags): Promise<Client> {
  if (url !== undefined) return Client.at(url, process.env.BELAY_API_KEY?.trim());
  return (await import("./local-client.ts")).localClient(dir);
}
