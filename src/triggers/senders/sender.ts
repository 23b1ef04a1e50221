import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import type { z } from "zod";
import type { Condition, SenderSettings } from "../../config/trigger-settings.ts";
import { isObject } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";

/** A request to a trigger, after its body has been read. */
export interface SenderRequest {
  header(name: string): string | undefined;
  /** The body as it came, which is what a signature covers. */
  bytes: Buffer;
  /** Throws an `invalid_request` that names the cause, if the body is not JSON of this shape. */
  json<S extends z.ZodType>(schema: S): z.output<S>;
}

export interface Alert {
  /** The same in every copy of this one firing. Without it, an alert is a copy for as long as its subject is firing. */
  key?: unknown;
  /** What the alert is about. A later alert about the same subject replaces it, or ends it. */
  subject: unknown;
  isFiring: boolean;
  title: string;
  /** What `match` looks at. */
  labels: unknown;
  /** What the model is shown. */
  data: unknown;
}

/** What one request says, in the terms that all senders share. An event of no interest has no alerts. */
export interface AlertGroup {
  /** Alerts with the same id share an incident. */
  id: unknown;
  alerts: Alert[];
  /** Whether the sender says that nothing in the group is firing any more. */
  isResolved: boolean;
  /** Whether the sender repeats an alert for as long as it fires. Other senders repeat only a request that has failed. */
  repeatsWhileFiring?: boolean;
  /** What the sender has left out, or why there are no alerts. */
  remark?: string;
}

/** Translates one product's requests, and does nothing else. */
export interface Sender<Settings extends SenderSettings> {
  /** How it signs a request, if it can. A bearer token is accepted from every sender. */
  signature?: { header: string; isValid(signature: string, request: SenderRequest, settings: Settings): boolean };
  read(request: SenderRequest, settings: Settings): AlertGroup;
}

export type SettingsOf<Type extends SenderSettings["type"]> = Extract<SenderSettings, { type: Type }>;

/** Compares in a time that says nothing of how much was right. */
export function isSameSecret(given: string, expected: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given), digest(expected));
}

/** Whether `hex` is the HMAC-SHA256 of the parts. */
export function isHmacOf(hex: string, secret: string, ...parts: (string | Buffer)[]): boolean {
  const hmac = createHmac("sha256", secret);
  for (const part of parts) hmac.update(part);
  return isSameSecret(hex.trim().toLowerCase(), hmac.digest("hex"));
}

/** The value at a dotted path such as `check.tags.0`. A key that itself has dots in it is tried first. */
export function fieldAt(value: unknown, path: string): unknown {
  const child = (parent: unknown, key: string): unknown =>
    (isObject(parent) || Array.isArray(parent)) && Object.hasOwn(parent, key) ? Reflect.get(parent, key) : undefined;
  return child(value, path) ?? path.split(".").reduce(child, value);
}

/** Whether every field that the condition names has one of its values. A field that is missing counts as empty text. */
export function fits(value: unknown, condition: Condition = {}): boolean {
  return Object.entries(condition).every(([path, allowed]) =>
    [fieldAt(value, path) ?? ""].flat().some((item) => [allowed].flat().includes(textOf(item))),
  );
}

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : encodeJson(value);
}
