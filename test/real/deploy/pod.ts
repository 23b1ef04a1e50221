import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished } from "vitest";
import { folder } from "../../config/folder.ts";
import { findProgram, freePort, startProcess } from "../components.ts";

const ROOT = resolve(import.meta.dirname, "../../..");
const DOCKERFILE = readFileSync(join(ROOT, "Dockerfile"), "utf8");
/** The last one counts, since the earlier stages only build. */
const instruction = (name: string) => [...DOCKERFILE.matchAll(new RegExp(`^${name} (.*)$`, "gm"))].at(-1)[1];

/** Reads an object of the pod's namespace, such as `secrets/belay`. */
type Read = (path: string) => Promise<{ data: Record<string, string> }>;

/** Writes a volume as the kubelet does: the files are in a hidden folder, and links lead to them through `..data`. */
async function project(dir: string, sources: { name: string; items? }[], read: Read) {
  const hidden = "..2026_01_01_00_00_00.1";
  const tops = new Set<string>();
  for (const { name, items } of sources) {
    const { data } = await read(`configmaps/${name}`);
    for (const { key, path } of items ?? Object.keys(data).map((key) => ({ key, path: key }))) {
      mkdirSync(dirname(join(dir, hidden, path)), { recursive: true });
      writeFileSync(join(dir, hidden, path), data[key]);
      tops.add(path.split("/")[0]);
    }
  }
  symlinkSync(hidden, join(dir, "..data"));
  for (const top of tops) symlinkSync(`..data/${top}`, join(dir, top));
}

async function environmentOf({ env, envFrom = [] }, read: Read) {
  const secret = async (name: string) =>
    Object.fromEntries(Object.entries((await read(`secrets/${name}`)).data).map(([key, value]) => [key, atob(value)]));
  const pairs = instruction("ENV").split(" ");
  const variables: Record<string, string> = Object.fromEntries(pairs.map((pair) => pair.split("=")));
  for (const { secretRef } of envFrom) Object.assign(variables, await secret(secretRef.name));
  for (const { name, value, valueFrom } of env) {
    const reference = valueFrom?.secretKeyRef;
    variables[name] = reference ? (await secret(reference.name))[reference.key] : value.replaceAll("$$", "$");
  }
  return variables;
}

/** Bubblewrap's flags for the image: this machine's system and Node, and the files that the Dockerfile copies. */
function imageFlags(): string[] {
  const copied = Array.from(DOCKERFILE.matchAll(/^COPY --from=\w+ \/app\/(\S+)/gm), ([, path]) => path);
  const [, command] = /ln -s (\S+) \/usr\/local\/bin\/belay/.exec(DOCKERFILE);
  return [
    ...["/usr", "/bin", "/lib", "/lib64", "/etc", "/sys"].flatMap((path) => ["--ro-bind-try", path, path]),
    ...["--dev", "/dev", "--ro-bind", "/proc", "/proc"],
    ...copied.flatMap((path) => ["--ro-bind", join(ROOT, path), `/app/${path}`]),
    ...["--symlink", command, "/image/belay", "--symlink", process.execPath, "/image/node"],
    // Node may have its libraries in a folder beside its own.
    ...["--ro-bind", resolve(process.execPath, "../.."), resolve(process.execPath, "../..")],
    ...["--chdir", instruction("WORKDIR")],
  ];
}

/**
 * Runs the built service as a pod's spec says: its command, variables, user and mounts, under a read-only root. It is
 * a process in bubblewrap, and not a container. It has this machine's network, and so listens on a loopback port.
 * `claims` gives the folder of each PersistentVolumeClaim.
 */
export async function startPod(spec, read: Read, claims: Record<string, string> = {}) {
  const [container] = spec.containers;
  const env = await environmentOf(container, read);
  expect([env.BELAY_HOST, env.BELAY_PORT]).toEqual(["0.0.0.0", String(container.ports[0].containerPort)]);
  const port = await freePort();
  Object.assign(env, { BELAY_HOST: "127.0.0.1", BELAY_PORT: String(port), PATH: "/image:/usr/bin:/bin" });

  const folders = new Map<string, string>();
  const mounts: string[] = [];
  for (const { name, mountPath, readOnly } of container.volumeMounts) {
    const { projected, configMap, persistentVolumeClaim: claim } = spec.volumes.find((volume) => volume.name === name);
    const dir = claim ? claims[claim.claimName] : folder({});
    const sources = projected?.sources.map((source) => source.configMap) ?? (configMap && [configMap]);
    if (sources) await project(dir, sources, read);
    // The kubelet makes the mount point of a volume that lies within a read-only one.
    const outer = folders.get(dirname(mountPath));
    if (outer) mkdirSync(join(outer, mountPath.slice(dirname(mountPath).length)));
    folders.set(mountPath, dir);
    mounts.push(readOnly ? "--ro-bind" : "--bind", dir, mountPath);
  }

  const { runAsUser, runAsGroup } = spec.securityContext;
  expect(instruction("USER")).toBe(`${runAsUser}:${runAsGroup}`);
  const url = `http://127.0.0.1:${port}`;
  const probe = async (kind: "startup" | "liveness" | "readiness") => {
    const { path, port } = container[`${kind}Probe`].httpGet;
    expect(port).toBe(container.ports[0].name);
    return (await fetch(url + path)).status;
  };
  const bwrap = findProgram("bwrap", { setting: "BELAY_TEST_BWRAP", install: "apt-get install bubblewrap" });
  const flags = [
    ...["--die-with-parent", "--unshare-user", "--uid", `${runAsUser}`, "--gid", `${runAsGroup}`],
    ...imageFlags(),
    ...mounts,
    ...["--remount-ro", "/", "--clearenv"],
    ...Object.entries(env).flatMap((pair) => ["--setenv", ...pair]),
  ];
  const command = [...JSON.parse(instruction("ENTRYPOINT")), ...container.args];
  // The shell stands in for the container runtime: it tells the service's process id, and then its exit status.
  const runtime = ["sh", "-c", '"$@" & echo "pid=$!"; wait $!; echo "status=$?"', "sh"];
  const started = await startProcess(bwrap, [...flags, ...runtime, ...command], {
    ready: async () => (await probe("startup")) === 200,
  });
  onTestFinished(() => started.stop("SIGKILL"));
  return {
    url,
    probe,
    /** Runs a command with the pod's variables, user and mounts, as `kubectl exec` does. */
    exec: (...args: string[]) => promisify(execFile)(bwrap, [...flags, ...args]),
    /** Sends SIGTERM to the service alone, as the kubelet does, and gives its exit status. */
    async terminate(): Promise<number> {
      const told = (name: string) => new RegExp(`^${name}=(\\d+)$`, "m").exec(started.output())?.[1];
      process.kill(Number(told("pid")), "SIGTERM");
      await expect.poll(() => told("status"), { timeout: spec.terminationGracePeriodSeconds * 1000 }).toBeDefined();
      return Number(told("status"));
    },
  };
}
