import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { type JsonObject, parseObject } from "../util/json.ts";
import { manifest } from "../util/manifest.ts";

// Only arguments and help are here. Each command loads its work when it is run, so that none pays for another's.

export const program: Command = new Command("belay")
  .description(manifest.description)
  .version(manifest.version)
  .configureHelp({ subcommandTerm: (command) => command.name() })
  .showHelpAfterError("Add --help for usage.")
  .hook("preAction", async (_program, command) => {
    // With Node's ten frames, the stack of an error from deep in a library would not reach the user's own line.
    Error.stackTraceLimit = Math.max(Error.stackTraceLimit, 30);
    (await import("./choose-project.ts")).chooseProject(command);
  });

function inProject(parent: Command, name: string, summary: string): Command {
  const dir = new Option("--dir <folder>", "the project folder").default(".", "the nearest one, from here upwards");
  return parent.command(name).description(summary).addOption(dir);
}

/** A command that goes through the API: that of a running service, or else of one that it starts for itself. */
function ofService(name: string, summary: string): Command {
  return inProject(program, name, summary)
    .option("--url <address>", "use the service that runs there")
    .option("--json", "print the API's reply as JSON")
    .addHelpText("after", "\nWhere there is authentication, put your key in BELAY_API_KEY.");
}

function paged(command: Command): Command {
  return command
    .option("--limit <number>", "how many to list (default: 100)")
    .option("--cursor <text>", "go on from an earlier page");
}

function asSomeone(command: Command): Command {
  return command
    .option("--tenant <name>", "the tenant to act for", named, "local")
    .option("--user <name>", "the user to act as", named, "local")
    .option("--roles <list>", "their roles, with commas (default: admin,operator)", list);
}

function withContext(command: Command): Command {
  return command.option("--context <json>", "values for injected parameters and prompts", jsonObject);
}

function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  belay ${line}`).join("\n")}`;
}

function port(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("A port is a number from 0 to 65535.");
}

function named(text: string): string {
  if (text.trim()) return text.trim();
  throw new InvalidArgumentError("It cannot be empty.");
}

function list(text: string, before: string[] = []): string[] {
  return [...before, ...text.split(",").map((item) => item.trim())].filter(Boolean);
}

function jsonObject(text: string): JsonObject {
  const value = parseObject(text);
  if (value) return value;
  throw new InvalidArgumentError(`Write a JSON object, such as '{"name": "value"}'.`);
}

program.commandsGroup("Use:");

inProject(program, "serve", "start the service")
  .option("--port <number>", "the port to listen on (default: 8787)", port)
  .option("--host <address>", "the address to listen on (default: 127.0.0.1)")
  .option("--watch", "reload when experts, servers or settings change")
  .option("--allow-unauthenticated", "listen beyond loopback although no authentication is configured")
  .action(async (flags) => (await import("./serve.ts")).serve(flags));

withContext(inProject(program, "chat", "talk to an expert"))
  .argument("[expert]", "whom to ask; you can choose from a list")
  .argument("[message...]", 'ask this and end; "-" stands for standard input')
  .option("--thread <id>", "go on with this thread, or begin it", named)
  .option("--attach <file>", "send a text file or an image; may be repeated", (file, others: string[] = []) => [
    ...others,
    file,
  ])
  .option("--url <address>", "use the service that runs there")
  .option("--json", "print the whole reply as JSON, and ask no questions")
  .addHelpText(
    "after",
    `${examples("chat sentinel", 'chat sentinel "How are the disks?" --json', 'chat generalist "Explain this:" - < error.log')}

In a conversation, /attach <file> adds a file to your next message.
Ctrl-C cancels the run. Where there is authentication, put your key in BELAY_API_KEY.
Exit status: 0 completed, 1 failed, 3 waiting for a person, 130 cancelled.`,
  )
  .action(async (expert, words, flags) => (await import("./chat/chat.ts")).chat(expert, words, flags));

ofService("inbox", "list the questions that you may answer").action(async (flags) =>
  (await import("./inbox.ts")).inbox(flags),
);

ofService("approve", "approve a call, and see what came of it")
  .argument("<id>", "the question's id, from belay inbox")
  .action(async (id, flags) => (await import("./inbox.ts")).decide(id, true, flags));

ofService("deny", "refuse a call")
  .argument("<id>", "the question's id, from belay inbox")
  .option("--reason <text>", "why; the expert is told")
  .action(async (id, flags) => (await import("./inbox.ts")).decide(id, false, flags));

paged(ofService("threads", "list or search the threads that you may read"))
  .argument("[words...]", "only threads whose title, or one message, has all of these")
  .option("--shared", "only shared threads")
  .option("--status <status>", "only those with this status, such as interrupted")
  .option("--expert <name>", "only this expert's")
  .option("--user <name>", "only this owner's")
  .option("--trigger <name>", "only those that this trigger began")
  .action(async (words, flags) => (await import("./threads.ts")).listThreads(words, flags));

ofService("cancel", "cancel a thread's current run")
  .argument("<thread>")
  .option("--run <id>", "cancel this run, which may be a queued one")
  .action(async (thread, flags) => (await import("./threads.ts")).cancel(thread, flags));

paged(ofService("writes", "show the record of writes: who asked, who approved, and what came of each"))
  .option("--outcome <outcome>", "only those with this outcome, such as unknown")
  .option("--user <name>", "only those that this user asked for")
  .option("--server <name>", "only this server's")
  .option("--since <time>", "from this time, such as 2026-01-31T00:00:00Z")
  .option("--until <time>", "before this time")
  .addOption(new Option("--csv", "print all that match as CSV").conflicts("json"))
  .action(async (flags) => (await import("./threads.ts")).listWrites(flags));

inProject(program, "export", "print a thread as a recording, or as a timeline")
  .argument("<thread>", "its id, from belay threads")
  .addOption(new Option("--format <format>", "markdown is a timeline").choices(["json", "markdown"]).default("json"))
  .option("--url <address>", "use the service that runs there")
  .addHelpText(
    "after",
    `${examples("export <thread> > evals/full-disk.json", "export <thread> --format markdown > post-mortem.md")}

Where there is authentication, put your key in BELAY_API_KEY.`,
  )
  .action(async (thread, flags) => (await import("./export.ts")).exportThread(thread, flags));

program.commandsGroup("Build:");

program
  .command("init")
  .description("make a project folder; files that exist are kept")
  .argument("[folder]", "where; the same as --dir")
  .option("--dir <folder>", "the project folder", ".")
  .action(async (folder, { dir }) => (await import("./init.ts")).init(folder ?? dir));

inProject(program, "new", "add an expert")
  .argument("<name>", "its name in URLs and on the command line")
  .option("--mcp <servers>", "the MCP servers that it uses, with commas", list)
  .option("--description <text>", "what it is for")
  .option("--yaml", "write YAML instead of TypeScript")
  .addHelpText("after", examples("new triage --mcp system,kpi"))
  .action(async (name, flags) => (await import("./new-expert.ts")).newExpert(name, flags));

const mcp = program.command("mcp").description("list and call MCP servers, or serve the experts as one");

asSomeone(inProject(mcp, "list", "show each server's state"))
  .option("--json", "print JSON")
  .action(async (flags) => (await import("./mcp.ts")).listServers(flags));

asSomeone(inProject(mcp, "tools", "show the tools that experts get"))
  .argument("[server]", "only this server's")
  .argument("[tool]", "only this one, with its parameters")
  .option("--json", "print JSON, with each tool's schema")
  .action(async (server, tool, flags) => (await import("./mcp.ts")).listTools(server, tool, flags));

withContext(asSomeone(inProject(mcp, "call", "call a tool, as an expert would")))
  .argument("<server>")
  .argument("<tool>")
  .argument("[arguments...]", "key=value pairs, or one JSON object")
  .option("-y, --yes", "approve the call if it needs approval")
  .option("--json", "print the outcome and the raw data as JSON")
  .addHelpText("after", examples("mcp call system disks", "mcp call opensearch os.mapping index=logs"))
  .action(async (server, tool, words, flags) => (await import("./mcp.ts")).call(server, tool, words, flags));

inProject(mcp, "login", "open the page on which you sign in to a server")
  .argument("<server>")
  .option("--url <address>", "the service, if it is not this project's")
  .option("--no-open", "only print the page's address")
  .action(async (server, flags) => (await import("./mcp-login.ts")).login(server, flags));

inProject(mcp, "serve", "offer the experts to an MCP client, over stdio")
  .addHelpText("after", "\nWhere there is authentication, put the caller's key in BELAY_API_KEY.")
  .action(async (flags) => (await import("./mcp-serve.ts")).serveExperts(flags));

program.commandsGroup("Check:");

inProject(program, "doctor", "check the settings, database, models, servers, experts and triggers")
  .option("--no-model", "send no request to a model")
  .option("--json", "print JSON")
  .addHelpText("after", "\nEach model is asked to call a made-up tool. The exit status is 1 if a check fails.")
  .action(async (flags) => (await import("./doctor/doctor.ts")).doctor(flags));

withContext(asSomeone(inProject(program, "drill", "put an expert's connections through faults, and see what holds")))
  .argument("<expert>")
  .option("--tool <name>", "the read-only tool to call (default: for each server, one that needs no arguments)")
  .option("--args <json>", "that tool's arguments", jsonObject)
  .option("--json", "print JSON")
  .addHelpText(
    "after",
    `${examples("drill sentinel", `drill sentinel --tool opensearch__os_mapping --args '{"index": "logs"}'`)}

The faults are made up inside this process. The servers get only read-only calls, and no model is asked.
The exit status is 1 if something did not hold, or if nothing could be tried.`,
  )
  .action(async (expert, flags) => (await import("./drill.ts")).drill(expert, flags));

inProject(program, "replay", "ask today's expert a recording's questions, and send no call")
  .argument("<file>", "a recording, from belay export")
  .option("--model <name>", "use this model for every expert: a name under models, or a model id", named)
  .option("--json", "print the replies and the divergences as JSON")
  .action(async (file, flags) => (await import("./replay.ts")).replayFile(file, flags));

inProject(program, "eval", "run cases against today's experts, and send no call")
  .argument("[cases...]", "files or folders (default: the project's evals/)")
  .option("--sentinel", "score your model on the incidents that come with Belay")
  .option("--repeat <number>", "run each case this often, and give its pass rate", Number)
  .option("--model <names>", "use these models for every expert, one after the other, with commas", list)
  .option("--judge <name>", "the model that judges (default: judge under models, or the default model)", named)
  .option("--junit <file>", "also write a JUnit report")
  .option("--json", "print the report as JSON")
  .addHelpText(
    "after",
    `${examples("eval", "eval evals/full-disk.yaml --repeat 10 --model small,large", "eval --sentinel")}

The exit status is 1 if a case fails or is not valid.`,
  )
  .action(async (paths, flags) => (await import("./eval.ts")).evalCases(paths, flags));

const trigger = program.command("trigger").description("try out a trigger");

inProject(trigger, "test", "send a sample alert to a trigger of the running service")
  .argument("<name>", "the trigger's name in belay.yaml")
  .option("--summary <text>", "what the alert says is wrong")
  .option("--resolve", "send the sample's recovery")
  .option("--url <address>", "use the service that runs there")
  .option("--json", "print the API's reply as JSON")
  .addHelpText(
    "after",
    `${examples("trigger test alerts", "trigger test alerts --resolve")}

The sample starts a real run, and the trigger's notifiers are told. It is sent with the project's secret, and needs no API key.
For a schedule, nothing is sent, and the next slots are printed. The exit status is 1 if the sample is refused.`,
  )
  .action(async (name, flags) => (await import("./trigger/test-trigger.ts")).testTrigger(name, flags));

program.commandsGroup("Operate:");

inProject(program, "reload", "make the running service read the project's files again")
  .option("--url <address>", "the service, if it is not this project's")
  .addHelpText("after", "\nWhere there is authentication, put an operator's key in BELAY_API_KEY.")
  .action(async (flags) => (await import("./reload.ts")).reload(flags));

inProject(program, "key", "make an API key, and the lines for belay.yaml")
  .option("--tenant <name>", "the tenant that it belongs to", named, "local")
  .option("--user <name>", "the user that it stands for", named, "local")
  .option("--roles <list>", "their roles, with commas, such as admin or operator", list)
  .option("--json", "print JSON")
  .action(async (flags) => (await import("./key.ts")).makeKey(flags));

inProject(program, "backup", "copy the SQLite database, also while the service runs")
  .argument("<file>", "a new file for the copy")
  .action(async (file, flags) => (await import("./database.ts")).backup(file, flags));

inProject(program, "restore", "put a backup in the place of the SQLite database")
  .argument("<file>", "the backup, which is only read")
  .option("--force", "replace a database that is there, and keep it beside the new one")
  .addHelpText(
    "after",
    "\nStop the service first. Runs that were open in the backup are ended, so that none repeats a write.",
  )
  .action(async (file, flags) => (await import("./restore.ts")).restore(file, flags));

inProject(program, "end-runs", "end the open runs of a database that was restored by other means")
  .addHelpText("after", "\nRun it after pg_restore or after restoring a disk's snapshot, before any service starts.")
  .action(async (flags) => (await import("./restore.ts")).endRuns(flags));

inProject(program, "migrate-store", "copy the SQLite database into an empty PostgreSQL one")
  .option("--from <file>", "the SQLite file (default: the project's)")
  .option("--to <url>", "the postgres:// URL (default: the project's, as from BELAY_DATABASE_URL)")
  .addHelpText("after", "\nStop the service first. The copy is made wholly or not at all, and the file is kept.")
  .action(async (flags) => (await import("./database.ts")).migrate(flags));

inProject(program, "ops", "run a bundled MCP server alone, for any MCP client")
  .addArgument(
    new Argument("<name>", "the server").choices(["prometheus", "alertmanager", "opensearch", "kpi", "system"]),
  )
  .option("--port <number>", "serve HTTP on this port, instead of stdio", port)
  .option("--host <address>", "with --port, the address to listen on (default: 127.0.0.1)")
  .option("--allow-unauthenticated", "listen beyond loopback, although these servers have no authentication")
  .addHelpText("after", examples("ops system", "ops opensearch --port 9300"))
  .action(async (name, flags) => (await import("./ops.ts")).ops(name, flags));

program.commandsGroup("Help:").helpCommand(true);
