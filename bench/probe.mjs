// Preloaded into every measured process. It answers the benchmark's questions, and keeps the process on loopback.
import fs from "node:fs";
import net from "node:net";

const { connect } = net.Socket.prototype;
net.Socket.prototype.connect = function (...args) {
  const [target, host = target?.host] = args.flat().filter((arg) => arg && typeof arg !== "function");
  if (host === "127.0.0.1") return connect.apply(this, args);
  console.error(`It tried to connect to ${host ?? target}, and only the mock may be reached.`);
  process.exit(1);
};

let inspector;
async function inspect(method) {
  if (!inspector) {
    inspector = new (await import("node:inspector/promises")).Session();
    inspector.connect();
  }
  return inspector.post(method);
}

const questions = {
  pid: () => process.pid,
  /** Of all threads, the garbage collector's included. */
  cpuMs() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  },
  /** On Linux `maxRSS` starts from the parent's size, so the kernel's own figure is read. */
  peakMb() {
    if (process.platform !== "linux") return process.resourceUsage().maxRSS / 1024;
    return Number(fs.readFileSync("/proc/self/status", "utf8").match(/VmHWM:\s*(\d+)/)[1]) / 1024;
  },
  async liveKb() {
    await inspect("HeapProfiler.collectGarbage");
    const { heapUsed, external } = process.memoryUsage();
    return (heapUsed + external) / 1024;
  },
  async startProfile() {
    await inspect("Profiler.enable");
    await inspect("Profiler.start");
  },
  async saveProfile(file) {
    fs.writeFileSync(file, JSON.stringify((await inspect("Profiler.stop")).profile));
  },
};

if (process.env.PROFILE_START) await questions.startProfile();
process.on("message", async ([question, argument]) => process.send([await questions[question](argument)]));
process.on("disconnect", () => process.exit(1));
