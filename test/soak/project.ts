import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { HOOK_SECRET, type StandIns } from "./stand-ins.ts";

export const TENANTS = ["acme", "globex", "initech"];
/** Every tenant has people of these names. Each approval needs both leads. */
export const MEMBERS = ["ann", "bob"] as const;
export const LEADS = ["lea", "lou"];
export const ADMIN = "root";

export const keyOf = (tenant: string, user: string): string => `the-soak-key-of-${user}-at-${tenant}`;

/** Writes the service's files. Each tenant has its own credentials for the server, and a trigger and a webhook in its name. */
export function writeProject(dir: string, { url, entry }: StandIns): void {
  const perTenant = (settings: (tenant: string) => object): object =>
    Object.fromEntries(TENANTS.map((tenant) => [tenant, settings(tenant)]));
  const rolesOf = (user: string): string[] => (user === ADMIN ? ["admin"] : LEADS.includes(user) ? ["lead"] : []);
  const apiKeys = TENANTS.flatMap((tenant) =>
    [...MEMBERS, ...LEADS, ADMIN].map((user) => ({ key: keyOf(tenant, user), tenant, user, roles: rolesOf(user) })),
  );
  const ops = {
    ...entry,
    auth: {
      ...entry.auth,
      perTenant: perTenant((tenant) => ({ clientId: `${tenant}-\${PROCESS}`, clientSecret: "soak" })),
    },
    inject: { tenant: "tenant", user: "user" },
    approverRole: "lead",
    approvers: LEADS.length,
    // A busy machine must not look like a server that is down.
    connectTimeoutMs: 60_000,
  };
  const files = {
    "experts/whole.yaml": { name: "whole", prompt: "Do the job.", mcpServers: ["ops"] },
    "experts/partial.yaml": { name: "partial", prompt: "Do the job.", mcpServers: ["ops", "down"] },
    "mcp-config/servers.json": { mcpServers: { ops, down: { type: "http", url: `${url}/down` } } },
    "belay.yaml": {
      auth: { apiKeys },
      publicUrl: "https://belay.example.com",
      models: { default: { baseUrl: `${url}/model/\${PROCESS}/v1`, model: "soak" } },
      triggers: perTenant((tenant) => {
        const secret = keyOf(tenant, `trigger:${tenant}`);
        return { type: "alertmanager", expert: "whole", tenant, secret, notify: [tenant], maxRunsPerHour: 100_000 };
      }),
      notifiers: perTenant((tenant) => {
        return { type: "webhook", tenant, url: `${url}/hook/\${PROCESS}/${tenant}`, secret: HOOK_SECRET };
      }),
    },
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), JSON.stringify(content, null, 2));
  }
}
