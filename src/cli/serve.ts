import type { Command } from "commander";
import { InvalidArgumentError } from "commander";
import { formatProblem } from "../config/problem.ts";
import { LOCAL_IDENTITY } from "../core/context.ts";
import { messageOf } from "../core/errors.ts";
import type { Host } from "../host/host.ts";

interface ServeFlags {
  dir: string;
  port?: number;
  host?: string;
  watch?: boolean;
  allowUnauthenticated?: boolean;
}

export function addServe(program: Command): void {
  program
    .command("serve")
    .description("start the service")
    .option("--dir <folder>", "the project folder", ".")
    .option("--port <number>", "the port to listen on (default: 8787)", parsePort)
    .option("--host <address>", "the address to listen on (default: 127.0.0.1)")
    .option("--watch", "reload when experts, servers or settings change")
    .option("--allow-unauthenticated", "listen beyond loopback although no authentication is configured")
    .action(serve);
}

export function parsePort(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("A port is a number from 0 to 65535.");
}

async function serve({ watch, ...options }: ServeFlags): Promise<void> {
  const { assemble } = await import("../belay.ts");
  const starting = assemble(options);
  let isStopping = false;
  const stop = async (): Promise<void> => {
    if (isStopping) process.exit(130);
    isStopping = true;
    await (await starting).belay.close();
    // Whatever an expert has left running must not keep the process.
    process.exit(0);
  };
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => void stop());

  const { belay, host } = await starting;
  // One expert's forgotten promise must not end everyone's runs.
  process.on("unhandledRejection", (error) =>
    host.logger.error({ err: error }, "a promise was rejected, and nothing handled it"),
  );
  const url = await belay.listen().catch(async (error: unknown) => {
    await belay.close();
    throw error;
  });
  if (watch) {
    const { watchProject } = await import("../config/watch.ts");
    watchProject(host.registry.project.dir, () => void reload(host));
  }
  console.log(banner(host, url));
}

async function reload(host: Host): Promise<void> {
  try {
    const { experts, servers } = await host.reload(LOCAL_IDENTITY);
    host.logger.info({ experts, servers }, "reloaded");
  } catch (error) {
    host.logger.error({}, `not reloaded, so the last good state is still served: ${messageOf(error)}`);
  }
}

function banner({ registry, config }: Host, url: string): string {
  const names = [...registry.served.keys()];
  const [expert, message] = names.includes("sentinel")
    ? ["sentinel", "How are the disks and memory?"]
    : [names[0], "What can you do?"];
  const headers = ["Content-Type: application/json", ...(config.auth ? ["Authorization: Bearer YOUR_KEY"] : [])];
  const request = [
    `curl -s ${url}/api/v1/experts/${expert}/chat`,
    ...headers.map((header) => `-H '${header}'`),
    `-d '{"message": "${message}"}'`,
  ];
  return [
    `\nBelay is listening on ${url}`,
    `Experts: ${names.join(", ") || "none; add one to experts/"}`,
    ...registry.problems.map(
      (problem) => `${problem.severity === "error" ? "Error" : "Note"}: ${formatProblem(problem)}`,
    ),
    ...(expert ? [`\nTry:\n  ${request.join(" \\\n    ")}\n`] : []),
  ].join("\n");
}
