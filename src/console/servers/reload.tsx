import type { ReactNode } from "react";
import type { Problem } from "../../core/problem.ts";
import { client, isInDoubt, messageOf } from "../api/client.ts";
import { refreshAll, useHasRole, useProblems, useServers } from "../api/resources.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { counted, sentence } from "../ui/format.ts";
import { Badge, Notice, Time } from "../ui/parts.tsx";
import { troubleOf } from "./trouble.ts";

/** A refresh may wait for a slow server, and a reload for the runs in progress. */
export const RECONNECT_TIMEOUT_MS = 120_000;

/** What came of this tab's last reload: what is served, or else why it failed. */
type LastReload = { at: string; served?: string; failure?: string };

const lastReload = tabState<LastReload | undefined>("reload", undefined);

const forgetReload = (): void => lastReload.set(undefined);

async function reloadFiles(): Promise<void> {
  const now = (): string => new Date().toISOString();
  forgetReload();
  try {
    const { experts, servers } = await client.reload({ timeoutMs: RECONNECT_TIMEOUT_MS });
    // The report is made from the problems and servers on the page, so those must be fresh first.
    await refreshAll();
    const served = `${counted(experts.length, "expert")} and ${counted(servers.length, "server")}`;
    lastReload.set({ at: now(), served });
  } catch (error) {
    if (isInDoubt(error)) throw error;
    lastReload.set({ at: now(), failure: messageOf(error) });
  }
}

/** An operator's button that has the project's files read again, and the report of what is wrong with the project. */
export function useReload(): { button?: ReactNode; report?: ReactNode } {
  const reload = useAction(reloadFiles);
  const [last] = useTabState(lastReload);
  const isOperator = useHasRole("operator");
  if (!isOperator) return {};
  const title = "Read experts/, mcp-config/ and belay.yaml again";
  return {
    button: (
      <ActionButton icon="refresh" title={title} isBusy={reload.isBusy} onClick={reload.run}>
        Reload files
      </ActionButton>
    ),
    report: (
      <>
        <Feedback on={reload} failure="The reload failed" />
        <Report key={last?.at} reloaded={last?.served ? last : undefined} />
        {last?.failure && (
          <Notice key={`failed ${last.at}`} tone="bad" title="Nothing was reloaded" isFeedback onDismiss={forgetReload}>
            {sentence(last.failure)} <ReloadTime at={last.at} />
          </Notice>
        )}
      </>
    ),
  };
}

function ReloadTime({ at }: { at: string }): ReactNode {
  return (
    <small>
      You reloaded the files <Time at={at} />.
    </small>
  );
}

/** Says how the project stands now, so it is never green while a file or a server is in trouble. */
function Report({ reloaded }: { reloaded?: LastReload }): ReactNode {
  const problems = useProblems();
  const servers = useServers().data?.servers ?? [];
  const isListed = (name: string): boolean => problems.some(({ server }) => server === name);
  const troubled = reloaded
    ? servers.filter((server) => troubleOf({ ...server, signIn: undefined }) && !isListed(server.name))
    : [];
  const count = problems.length + troubled.length;
  if (!reloaded && count === 0) return null;
  const hasErrors = problems.some(({ severity }) => severity === "error");
  const isBad = hasErrors || troubled.some((server) => troubleOf(server)?.tone === "bad");
  const title = !reloaded
    ? `The project's files have ${counted(count, "problem")}`
    : `Reloaded ${reloaded.served}${count > 0 ? `, with ${counted(count, "problem")}` : ""}`;
  return (
    <Notice
      tone={isBad ? "bad" : count > 0 ? "warn" : "good"}
      title={title}
      isFeedback={reloaded !== undefined}
      onDismiss={reloaded && forgetReload}
    >
      {hasErrors && <p>Belay keeps serving the last working version of a broken file, if there was one.</p>}
      {count > 0 && (
        <ul>
          {problems.map((problem) => (
            <FileProblem key={JSON.stringify(problem)} {...problem} />
          ))}
          {troubled.map((server) => (
            <li key={server.name}>
              <Badge tone={troubleOf(server)?.tone}>{troubleOf(server)?.label}</Badge> <code>{server.name}</code>{" "}
              {server.reason ?? server.lastError?.message}
            </li>
          ))}
        </ul>
      )}
      {reloaded && <ReloadTime at={reloaded.at} />}
    </Notice>
  );
}

function FileProblem({ severity, file, line, message }: Problem): ReactNode {
  return (
    <li>
      <Badge tone={severity === "error" ? "bad" : "warn"}>{severity}</Badge>{" "}
      <code>{line === undefined ? file : `${file}:${line}`}</code> {message}
    </li>
  );
}
