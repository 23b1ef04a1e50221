import { type ReactNode, useState } from "react";
import type { Host } from "../../host/host.ts";
import { post } from "../api/client.ts";
import { refreshAll, useHasRole } from "../api/resources.ts";
import { counted } from "../ui/format.ts";
import { Icon } from "../ui/icon.tsx";
import { Badge, Failure, Notice } from "../ui/parts.tsx";
import { useAction } from "../ui/use-action.ts";

type Reloaded = Awaited<ReturnType<Host["reload"]>>;

/** An operator's button that has the project's files read again, and the report of what came of it. */
export function useReload(): { button: ReactNode; report: ReactNode } {
  const [result, setResult] = useState<Reloaded>();
  const reload = useAction(async () => {
    setResult(undefined);
    setResult(await post<Reloaded>("/reload"));
    await refreshAll();
  });
  return {
    button: useHasRole("operator") && (
      <button type="button" title="Read experts/, mcp-config/ and belay.yaml again" onClick={() => reload.run()}>
        <Icon name={reload.isBusy ? "spinner" : "refresh"} /> Reload files
      </button>
    ),
    report: result ? <Report {...result} /> : <Failure title="Nothing was reloaded" error={reload.error} />,
  };
}

function Report({ experts, servers, problems }: Reloaded): ReactNode {
  const served = `Reloaded ${counted(experts.length, "expert")} and ${counted(servers.length, "server")}`;
  if (problems.length === 0) return <Notice tone="good" title={served} />;
  const hasErrors = problems.some(({ severity }) => severity === "error");
  return (
    <Notice tone={hasErrors ? "bad" : "warn"} title={`${served}, with ${counted(problems.length, "problem")}`}>
      {hasErrors && <p>Whatever is broken is served as it last worked, if it ever did.</p>}
      <ul>
        {problems.map(({ severity, file, line, message }) => (
          <li key={[file, line, message].join()}>
            <Badge tone={severity === "error" ? "bad" : "warn"}>{severity}</Badge>{" "}
            <code>{line === undefined ? file : `${file}:${line}`}</code> {message}
          </li>
        ))}
      </ul>
    </Notice>
  );
}
