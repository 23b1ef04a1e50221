import { ALERTS_BEGIN, ALERTS_END } from "../core/alert-text.ts";
import { encodeJson } from "../util/json-text.ts";
import { escapeInvisible, head } from "../util/text.ts";
import type { Alert } from "./senders/sender.ts";

const MAX_ALERT_CHARS = 20_000;
/** This is enough for the tags and for the lines about what was left out. */
const FRAME_CHARS = 400;
/** Less of an alert than this is not worth showing. */
const MIN_ALERT_CHARS = 200;

/** JSON has no line breaks of its own, and with these escapes nothing in an alert can pass for the closing tag. */
function lineOf({ data }: Pick<Alert, "data">, maxChars: number): string {
  const line = escapeInvisible(encodeJson(data)).replace(/<(?=\s*\/?\s*alerts)/gi, "\\u003c");
  return line.length <= maxChars ? line : `${head(line, maxChars)}… (cut: ${line.length - maxChars} more characters)`;
}

/** The alerts as the model reads them, in at most `room` characters. `omitted` counts those that did not fit. */
export function describeAlerts(
  alerts: readonly Pick<Alert, "data">[],
  room: number,
): { text: string; omitted: number } {
  const lines: string[] = [];
  let left = room - FRAME_CHARS;
  for (const alert of alerts) {
    if (left < MIN_ALERT_CHARS) break;
    const line = lineOf(alert, Math.min(left, MAX_ALERT_CHARS));
    lines.push(line);
    left -= line.length + 1;
  }
  const omitted = alerts.length - lines.length;
  const rest = omitted > 0 ? [`${omitted} more alerts did not fit in this message.`] : [];
  return { text: [ALERTS_BEGIN, ...lines, ALERTS_END, ...rest].join("\n"), omitted };
}
