import { expect, onTestFinished } from "vitest";
import { parse } from "yaml";
import { projectFolder } from "../../service.ts";
import { findProgram, freePort, startProcess } from "../components.ts";

/** An Alertmanager with this config, which repeats each group every second and knows of no other. Gives a way to fire alerts. */
export async function startAlertmanager(yaml: string) {
  const install = "apt-get install prometheus-alertmanager";
  const program = findProgram("prometheus-alertmanager", { setting: "BELAY_TEST_ALERTMANAGER", install });
  const config = parse(yaml);
  Object.assign(config.route, { group_wait: "100ms", group_interval: "500ms", repeat_interval: "1s" });
  const { dir } = projectFolder({ "alertmanager.yml": config });
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    `--config.file=${dir}/alertmanager.yml`,
    `--storage.path=${dir}/data`,
    `--web.listen-address=${address}`,
  ];
  const ready = async () => (await fetch(`http://${address}/-/ready`)).ok;
  const { stop } = await startProcess(program, [...flags, "--cluster.listen-address="], { ready });
  onTestFinished(() => stop("SIGKILL"));
  return async (alert: object) => {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify([alert]) };
    expect((await fetch(`http://${address}/api/v2/alerts`, init)).status).toBe(200);
  };
}
