import { z } from "zod";
import { isObject } from "../../util/json.ts";
import { LongInteger } from "../../util/json-text.ts";
import { parsed } from "../body.ts";

/** A call has about ten values, so this leaves room for the largest batch that the SDK takes, of 100 calls. */
export const MAX_MCP_VALUES = 2000;

const id = z.custom((value) => !(value instanceof LongInteger)).optional();
const ids = z.object({ id, progressToken: id });

/** The SDK takes no long integer as an id, and would only say that the message is invalid. This says why. */
export function checkIds(message: unknown): void {
  if (!isObject(message)) return;
  const meta = isObject(message.params) && isObject(message.params._meta) ? message.params._meta : {};
  parsed(ids, { id: message.id, progressToken: meta.progressToken });
}
