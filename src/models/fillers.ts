import type { Message } from "../core/message.ts";

// Messages that a request needs for its roles to be in a legal order. They are never logged.

/** Stands where an assistant's message would come first, last, or straight after another. */
export const GO_ON: Message = Object.freeze({ role: "user", content: "[Nobody has added anything. Go on.]" });

/** Stands where a user's message would come straight after another, or after a result. */
export const NO_ANSWER: Message = Object.freeze({ role: "assistant", content: "[No answer was given yet.]" });
