import type { CallerContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { attachmentsOf, type Message } from "../core/message.ts";
import type { Middleware } from "../core/middleware.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";

/** Returns why the message is refused, or nothing to let it pass. */
export type Validator = (message: Message, ctx: CallerContext) => string | undefined | Promise<string | undefined>;

/** Checks each incoming message before it is stored or shown to a model. A refusal leaves the thread as it was. */
export function validator(check: Validator): Middleware {
  return {
    // So that it judges what other middleware has made of the input, and validation hooks see its verdict.
    innermost: true,
    async input({ messages = [] }, ctx, next) {
      for (const message of messages) {
        const problem = await check(message, ctx);
        if (problem) throw new BelayError("input_refused", `the message was refused: ${problem}`);
      }
      return next();
    },
  };
}

/** Refuses messages of other roles than `user` and `assistant` unless told otherwise, and blank or over-long ones. */
export function validateMessages(options: { roles?: readonly Message["role"][]; maxChars?: number } = {}): Middleware {
  refuseUnknownKeys(options, ["roles", "maxChars"], "validateMessages()", "invalid_graph");
  const { roles = ["user", "assistant"], maxChars = Infinity } = options;
  return validator((message) => {
    const { role, content } = message;
    if (!roles.includes(role)) return `its role is "${role}", and only ${quoted(roles)} may be sent`;
    if (role === "user" && !content.trim() && attachmentsOf(message).length === 0) return "it is empty";
    return content.length > maxChars ? `it has ${content.length} characters, and the limit is ${maxChars}` : undefined;
  });
}
