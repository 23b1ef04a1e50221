import { z } from "zod";
import type { JsonObject } from "../util/json.ts";
import { jsonObject, optionalText, text } from "./fields.ts";
import type { Outcome } from "./message.ts";

/** What shaped a request to a model, beyond the thread's messages. It is logged so that later requests begin the same way. */
export type RequestFact = Addendum | Summary | Setup | { type: "tools.offered"; expert: string; names: string[] };

export const offeredToolSchema = z.object({
  name: text,
  description: text,
  parameters: jsonObject,
  readOnly: z.boolean().optional(),
  approval: z.enum(["always", "sometimes", "never"]),
  server: optionalText,
  remoteName: optionalText.describe("The server's own name for it."),
  serverInstructions: optionalText.describe("Only the first tool of its server has them."),
  staysInRun: z.boolean().optional().describe("It only steers or reads the run, as a sub-agent or a hand-off does."),
});

/** A tool as a step had it. */
export type OfferedTool = z.infer<typeof offeredToolSchema>;

/** The system prompt and the tools that an expert's steps use from here on. */
export interface Setup {
  type: "setup";
  expert: string;
  promptHash: string;
  toolsHash: string;
  /** Only the thread's first entry with this `promptHash` has it. */
  prompt?: string;
  /** A store keeps these apart, and gives them through `toolList`. */
  tools?: readonly OfferedTool[];
}

/** What Belay told the model within the message that was then the newest. */
export interface Addendum {
  type: "addendum";
  /** The message's id. A message that is not logged goes by its distance from the last one that is: `msg_1+2`. */
  to: string;
  content: string;
  /** The servers that the model believes to be down from here on. */
  down: string[];
  /** The other remarks that this run has made so far, which it need not repeat. */
  told: string[];
}

/** Stands in requests for the messages with the ids `from` to `through`. The thread itself keeps them. */
export interface Summary {
  type: "summary";
  from: string;
  through: string;
  /** The ids of those among them that are still sent whole, because they ask for the work in progress. */
  kept: string[];
  /** The id of the user's message that was then the latest. */
  question?: string;
  /** What the model wrote. */
  content: string;
  /** The list of writes that goes with it, which Belay made from the log. */
  writes: string;
}

/** A write as a model is told of it. */
export interface ListedWrite {
  callId: string;
  startedAt: string;
  name: string;
  arguments: JsonObject;
  user: string;
  approvedBy?: string[];
  outcome: Outcome | "running";
  settled?: { happened: boolean; by: string };
}

/** What a reasoner needs from the log in order to begin each request as it began the last. */
export interface RequestJournal {
  /** By `to`. Several for one message are joined. */
  readonly addenda: ReadonlyMap<string, Addendum & { runId: string; time: string }>;
  /** By `through`. */
  readonly summaries: ReadonlyMap<string, Summary>;
  /** By expert, for those that have more tools than a request may offer. */
  readonly offeredTools: ReadonlyMap<string, readonly string[]>;
  /** The thread's writes, oldest first. Inside a sub-agent, which sees nothing of the thread, only its own. */
  writes(): ListedWrite[];
  record(fact: RequestFact): Promise<void>;
  /** Logs what is new in it with the run's next write. */
  logSetup(setup: Setup): void;
}
