import { formatProblem } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import { type Interrupt, MAIN_BRANCH, type Reply } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Middleware } from "../core/middleware.ts";
import { replaying } from "../core/replay.ts";
import type { Host, LogObserver } from "../host/host.ts";
import { noteBy, screenNote } from "../host/notes.ts";
import { newId } from "../util/ids.ts";
import type { KnownTool } from "./never-calls.ts";
import { type Divergence, Player, type UnusedCall } from "./player.ts";
import { checkRecording, readRecording } from "./read-recording.ts";
import { projectFor, type ReplayOptions, withReplayHost } from "./replay-host.ts";
import { type Script, type ScriptedRun, scriptOf } from "./script.ts";
import { configuredSecrets, Redactor } from "./secrets.ts";

export interface ReplayResult {
  /** A reply for each recorded run. */
  runs: Reply[];
  diverged: Divergence[];
  /** The recorded calls that today's expert did not make. */
  unused: UnusedCall[];
  /** How often each run asked a model, with its sub-agents. */
  steps: number[];
  /** What each run said to the user. A reply's `answer` is only the last of it. */
  said: string[][];
}

/** Asks today's expert the recorded questions. `recording` is a file, or the JSON that it holds. */
export async function replay(recording: string | object, options: ReplayOptions = {}): Promise<ReplayResult> {
  const read = typeof recording === "string" ? await readRecording(recording) : checkRecording(recording, "the value");
  return play(scriptOf(read), await projectFor(options), options);
}

export async function play(script: Script, project: Project, options: ReplayOptions): Promise<ReplayResult> {
  const player = await playerOf(script, project);
  const steps = new Map<string, number>();
  const observe: Middleware = {
    keepsText: true,
    model(_call, { runId }, next) {
      steps.set(runId, (steps.get(runId) ?? 0) + 1);
      return next();
    },
    tool(invocation, _ctx, next) {
      player.asked(invocation);
      return next();
    },
  };
  const said = new Map<string, string[]>();
  const noteSaid: LogObserver = (entry) => {
    if (entry.type !== "message" || entry.branch !== MAIN_BRANCH) return;
    const { role, content } = entry.message;
    if (role === "assistant" && content) said.set(entry.runId, [...(said.get(entry.runId) ?? []), content]);
  };
  const runs = await replaying.run(player, () =>
    withReplayHost(withServersOf(script, project), { ...options, middleware: [observe] }, (host) => {
      host.observers.add(noteSaid);
      return playTurns(script, player, host);
    }),
  );
  const { diverged, unused } = player;
  return {
    runs,
    diverged,
    unused,
    steps: runs.map(({ runId }) => steps.get(runId) ?? 0),
    // A nested graph that is still paused has not handed its messages up.
    said: runs.map(({ runId, answer }) => said.get(runId) ?? (answer ? [answer] : [])),
  };
}

/** Gives `work` today's experts as a replay would load them, and asks them nothing. No server can be contacted. */
export async function inspectExperts<T>(
  script: Script,
  project: Project,
  options: ReplayOptions,
  work: (host: Host, player: Player) => Promise<T>,
): Promise<T> {
  const player = await playerOf(script, project);
  return replaying.run(player, () =>
    withReplayHost(withServersOf(script, project), { ...options, middleware: [] }, (host) => work(host, player)),
  );
}

/** The tools that the script lists, and those that the project's experts would have in its first run. */
export function toolsKnownTo(script: Script, project: Project, options: ReplayOptions): Promise<KnownTool[]> {
  const runs = script.turns.filter((turn) => turn.type === "run");
  return inspectExperts(script, project, options, async ({ experts }, player) => {
    const known: KnownTool[] = [];
    for (const run of runs.slice(0, 1)) {
      player.beginRun(run);
      const caller = { tenant: script.tenant, user: run.user, roles: run.roles };
      for (const { name } of experts.reachable.all) known.push(...(await experts.tools(caller, run.expert, name)));
    }
    // A made-up tool lacks its server and its real schema, which today's listing has.
    const today = new Set(known.map(({ name }) => name));
    const scripted = new Map(runs.flatMap(({ tools }) => [...tools]));
    return [...known, ...[...scripted.values()].filter(({ name }) => !today.has(name))];
  });
}

async function playerOf({ turns, matchLoosely }: Script, project: Project): Promise<Player> {
  const runs = turns.filter((turn) => turn.type === "run");
  return new Player(runs, new Redactor(await configuredSecrets(project)), matchLoosely);
}

/** A replay often runs where the servers have no address or token, so those of the script count as configured. */
function withServersOf({ turns }: Script, project: Project): Project {
  const servers = { ...project.servers };
  for (const { tools, calls, gaps } of turns.filter((turn) => turn.type === "run")) {
    const madeUp = calls.map(({ name, isMadeUp }) => isMadeUp && /^(.+?)__/.exec(name)?.[1]);
    const names = [...madeUp, ...[...tools.values(), ...gaps].map(({ server }) => server)];
    for (const name of names)
      if (name) servers[name] = { ...servers[name], disabled: false, disabledReason: undefined };
  }
  return { ...project, servers };
}

async function playTurns({ tenant, trigger, turns }: Script, player: Player, host: Host): Promise<Reply[]> {
  const key = { tenant, threadId: newId("thread") };
  const first = turns.find((turn) => turn.type === "run");
  if (!first) return [];
  if (trigger !== undefined) {
    // This is what makes every write of the thread wait for approval.
    const incident = { trigger, group: "", number: 1, user: first.user, expert: first.expert, title: "" };
    await host.runs.amend(key, () => [{ type: "incident.opened", ...incident }]);
  }
  const replies: Reply[] = [];
  for (const turn of turns) {
    if (turn.type === "run") replies.push(await playRun(turn, key, player, host));
    else {
      const author = { tenant, user: turn.author, roles: [] };
      const text = await screenNote(turn.text, author, { id: key.threadId, expert: first.expert }, host);
      await host.runs.amend(key, () => [noteBy(turn.author, text)]);
    }
  }
  return replies;
}

async function playRun(run: ScriptedRun, key: ThreadKey, player: Player, host: Host): Promise<Reply> {
  const { expert, user, roles, trigger, context, messages } = run;
  const caller = { tenant: key.tenant, user, roles };
  const broken = host.experts.problems.filter(({ severity }) => severity === "error");
  if (!host.experts.served.has(expert) && broken.length > 0)
    throw new BelayError("invalid_expert", `"${expert}" is not loaded: ${broken.map(formatProblem).join("; ")}`);
  const { program } = host.experts.find(caller, expert);
  player.beginRun(run);
  // If the run before this one was left paused, this message ends it.
  const submission = { caller, expert, program, trigger, context, input: { messages }, onBusy: "cancel" } as const;
  let reply = await (await host.runs.submit({ ...submission, threadId: key.threadId })).reply();

  const leftOpen = new Set<string>();
  const next = (): Interrupt | undefined => reply.interrupts.find(({ id }) => !leftOpen.has(id));
  for (let question = next(); question; question = next()) {
    const resumed = await answer(question, key, player, host);
    if (resumed) reply = resumed;
    else leftOpen.add(question.id);
  }
  player.endRun(reply);
  return reply;
}

/** Gives the reply after the recorded answer, or nothing if the question stays open. */
async function answer(question: Interrupt, key: ThreadKey, player: Player, host: Host): Promise<Reply | undefined> {
  const given = player.answerTo(question);
  if (!given) return undefined;
  try {
    return await (
      await host.runs.answer(key, () => ({ answers: { [question.id]: given.answer }, by: given.by }))
    ).reply();
  } catch (error) {
    if (!hasCode(error, "invalid_answer", "forbidden", "already_settled")) throw error;
    player.refused(question, error.message);
    return undefined;
  }
}
