import type { Client } from "../client.ts";
import { labelProblem } from "../config/problem.ts";
import { loadProject } from "../config/project.ts";
import { clientAt } from "./client.ts";
import { runningAddress } from "./service-address.ts";
import { aside, out } from "./terminal.ts";

/** `belay reload`. */
export async function reload({ dir, url }: { dir: string; url?: string }): Promise<void> {
  const client = url === undefined ? await projectClient(dir) : clientAt(url, process.env.BELAY_API_KEY?.trim());
  const { experts, servers, problems } = await client.reload();
  out.line(`Experts: ${experts.join(", ") || "none"}`);
  out.line(`Servers: ${servers.join(", ") || "none"}`);
  for (const problem of problems) aside.line(labelProblem(problem));
  if (problems.some(({ severity }) => severity === "error")) process.exitCode = 1;
}

/** Only the project's own service is sent the key in its `.env`. */
async function projectClient(dir: string): Promise<Client> {
  const project = await loadProject({ dir, env: process.env });
  return clientAt(runningAddress(project), project.env.BELAY_API_KEY?.trim());
}
