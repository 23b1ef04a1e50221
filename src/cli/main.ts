#!/usr/bin/env node
import { Command } from "commander";
import { BelayError } from "../core/errors.ts";
import { addServe } from "./serve.ts";

const program = new Command("belay").description(
  "AI experts that work through MCP servers, and hold when things fail.",
);
addServe(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof BelayError ? `belay: ${error.message}` : error);
  process.exit(1);
}
