import { ALERTS_BEGIN } from "../../core/alert-text.ts";
import type { ToolSpec } from "../../core/tool.ts";
import { type JsonObject, parseObject } from "../../util/json.ts";
import { asObject, asText } from "../fields.ts";
import { commandedCalls, type PlannedCall } from "./commands.ts";

/** What offline mode makes of a user's message. */
export interface Question {
  /** The words that tools are matched against. */
  words: string;
  /** The calls that the message consists of, if it is nothing but commands. */
  commanded: PlannedCall[];
  /** The alerts that the message holds. */
  alerts: JsonObject[];
  /** The commands in a trigger's prompt, which are called once the alerts have been looked into. */
  remedies: PlannedCall[];
}

/** Alerts only choose among the tools that read. Commands are taken from the prompt before them, and never from their text. */
export function readQuestion(message: string, tools: readonly ToolSpec[]): Question {
  const at = message.indexOf(ALERTS_BEGIN);
  if (at < 0) return { words: message, commanded: commandedCalls(message, tools), alerts: [], remedies: [] };
  const remedies = message
    .slice(0, at)
    .split("\n")
    .flatMap((line) => commandedCalls(line, tools));
  const alerts = message
    .slice(at)
    .split("\n")
    .map((line) => parseObject(line))
    .filter((alert) => alert !== undefined);
  return { words: alerts.flatMap(wordsOfAlert).join(" "), commanded: [], alerts, remedies };
}

/** An alert's name and what it says of itself. Its other labels, its times and its links would match tools by chance. */
function wordsOfAlert(alert: JsonObject): string[] {
  const texts = alert.labels
    ? [asObject(alert.labels).alertname, ...Object.values(asObject(alert.annotations))]
    : Object.values(alert);
  // With an equals sign, a word would be taken for a tool's argument.
  return texts.map((text) => asText(text).replace(/\bhttps?:\S+|=/g, " "));
}
