#!/usr/bin/env node
import { Console } from "node:console";
import { enableCompileCache } from "./compile-cache.ts";
import { exit, handleSignals } from "./lifetime.ts";
import { program } from "./program.ts";
import { printError } from "./terminal.ts";

program.hook("preAction", (_program, command) => {
  // What an expert logs must not end up in output that another program reads.
  if (command.parent !== program || command.name() !== "serve") globalThis.console = new Console(process.stderr);
});
// A reader that has left, as `head` does, is no failure.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
handleSignals();
enableCompileCache?.();

await program.parseAsync().catch((error: unknown) => {
  printError(error);
  process.exitCode = 1;
});
await exit();
