import "./on-call.css";
import { memo, type ReactNode } from "react";
import { decodeJson } from "../../util/json-text.ts";
import { escapeInvisible } from "../../util/text.ts";
import { counted, showJson } from "../ui/format.ts";
import { Disclosure, mapByIndex } from "../ui/parts.tsx";
import { partsOf } from "./alert-text.ts";
import { IncidentBadge } from "./badges.tsx";

/** A storm can put hundreds of alerts in one message, so the rest are drawn only when they are asked for. */
const SHOWN_AT_FIRST = 3;

/** A message or a note, with a card for each alert in it. Whatever a sender wrote is shown as text, and never as a link. */
export const TextWithAlerts = memo(function TextWithAlerts(props: { text: string; className?: string }): ReactNode {
  return mapByIndex(partsOf(props.text), (part) =>
    "text" in part ? (
      <p className={`verbatim ${props.className ?? ""}`}>{part.text}</p>
    ) : (
      <Alerts lines={part.alerts} />
    ),
  );
});

function Alerts({ lines }: { lines: string[] }): ReactNode {
  const cards = (some: string[]): ReactNode => (
    <ul className="card rows">
      {mapByIndex(some, (line) => (
        <Alert line={line} />
      ))}
    </ul>
  );
  const rest = lines.slice(SHOWN_AT_FIRST);
  return (
    <div className="alerts">
      <small>{counted(lines.length, "alert")}, in the sender’s own words</small>
      {lines.length > 0 && cards(lines.slice(0, SHOWN_AT_FIRST))}
      {rest.length > 0 && <Disclosure label={counted(rest.length, "more alert")}>{cards(rest)}</Disclosure>}
    </div>
  );
}

function Alert({ line }: { line: string }): ReactNode {
  const fields = fieldsOf(parsed(line));
  if (!fields) return <li className="mono">{escapeInvisible(line)}</li>;
  const status = fields.get("status");
  const hasBadge = status === "firing" || status === "resolved";
  const title = fieldsOf(fields.get("labels"))?.get("alertname") ?? fields.get("title");
  if (hasBadge) fields.delete("status");
  return (
    <li>
      {(hasBadge || title !== undefined) && (
        <p className="labels">
          {title !== undefined && <strong>{textOf(title)}</strong>}
          {hasBadge && <IncidentBadge state={status} />}
        </p>
      )}
      <dl>
        {Array.from(fields, ([name, value]) => (
          <div key={name}>
            <dt>{textOf(name)}</dt>
            <dd className="labels verbatim">
              <Value value={value} />
            </dd>
          </div>
        ))}
      </dl>
    </li>
  );
}

/** The members of a list or an object stand side by side. Anything deeper stays JSON. */
function Value({ value }: { value: unknown }): ReactNode {
  if (Array.isArray(value)) return mapByIndex(value, (item) => <span>{textOf(item)}</span>);
  const fields = fieldsOf(value);
  if (!fields) return <span>{textOf(value)}</span>;
  return Array.from(fields, ([name, item]) => (
    <span key={name} className="pair">
      <span className="muted">{textOf(name)}:</span> {textOf(item)}
    </span>
  ));
}

/** Gives nothing for a line that was cut to fit its message, or that middleware has changed. */
function parsed(line: string): unknown {
  try {
    return decodeJson(line);
  } catch {
    return undefined;
  }
}

/** Gives nothing unless the value is a plain object with a field. A long integer is an object of another class. */
function fieldsOf(value: unknown): Map<string, unknown> | undefined {
  const entries = value && Object.getPrototypeOf(value) === Object.prototype ? Object.entries(value) : [];
  return entries.length > 0 ? new Map(entries) : undefined;
}

function textOf(value: unknown): string {
  return typeof value === "string" ? escapeInvisible(value) : showJson(value, 0);
}
