import { z } from "zod";
import type { Host } from "../../host/host.ts";
import { parseJson } from "../../util/json.ts";
import { callerOf, type Listening, type UserRequest } from "./request.ts";

const pressSchema = z.object({
  type: z.literal("block_actions"),
  user: z.object({ id: z.string() }),
  channel: z.object({ id: z.string() }),
  actions: z.tuple([
    z.object({
      action_id: z.enum(["approve", "deny"]),
      value: z
        .string()
        .transform(parseJson)
        .pipe(z.tuple([z.string(), z.string(), z.string()])),
    }),
  ]),
});

/** Gives nothing unless `body` is a press of Approve or Deny, in the channel of the notifier that posted the button. */
export function readPress(body: unknown, notifiers: Listening[], host: Host): UserRequest | undefined {
  const press = pressSchema.safeParse(body).data;
  if (!press) return undefined;
  const [{ action_id, value }] = press.actions;
  const [postedBy, threadId, interruptId] = value;
  const notifier = notifiers.find(({ name, channel }) => name === postedBy && channel === press.channel.id);
  if (!notifier) return undefined;
  // A refusal goes to the channel, because the person may have pressed the button there without opening its thread.
  return {
    user: press.user.id,
    notifier,
    async perform() {
      const caller = callerOf(press.user.id, notifier, host.config);
      const answers = { [interruptId]: { approved: action_id === "approve" } };
      (await host.questions.answer(caller, threadId, answers)).run.close();
      return undefined;
    },
  };
}
