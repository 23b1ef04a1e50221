import type { Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { ToolSpec } from "../core/tool.ts";
import { type Encoded, EncodedThread } from "./encoded-thread.ts";
import { type Protocol, type Quirk, toJson } from "./protocol.ts";
import { repairSchema } from "./repair-schema.ts";
import type { ModelSettings } from "./settings.ts";
import { fit, type Step } from "./transcript.ts";

/** What an image is taken to cost, in bytes of text. Its own size says little about its tokens. */
const IMAGE_BYTES = 4000;
const VIEWABLE = /^image\/(png|jpeg|gif|webp)$/;
const BRIDGE = { role: "assistant", content: "I have the results." };
const CLOSING = Buffer.from("]}");

export interface Target {
  protocol: Protocol;
  model: string;
  /** Whose `replay` data may be sent. */
  provider: string;
  /** Whether the server can hold an answer to a schema and still call tools. */
  formatsWithTools: boolean;
  quirks: ReadonlySet<Quirk>;
  settings: ModelSettings;
}

export interface WrittenRequest {
  json: Buffer;
  /** Its size as the context window counts it. */
  bytes: number;
  caveats: string[];
}

/** Writes requests for one model. It keeps each tool and thread encoded, so a long thread costs little more than a copy. */
export class RequestWriter {
  readonly #target: Target;
  readonly #tools = new WeakMap<ToolSpec, Encoded>();
  /** By their first message. */
  readonly #threads = new WeakMap<object, EncodedThread>();

  constructor(target: Target) {
    this.#target = target;
  }

  write(request: ModelRequest, maxBytes: number): WrittenRequest {
    const tools = (request.tools ?? []).map((tool) => this.#tool(tool));
    // Many chat templates take one system message only, so those that open the thread join the prompt.
    const messages = [...request.messages];
    const opened = messages.findIndex(({ role }) => role !== "system");
    const prompt = [
      request.system,
      ...messages.splice(0, opened < 0 ? Infinity : opened).map(({ content }) => content),
    ];
    if (request.responseSchema)
      prompt.push(`Give your final answer as JSON alone, in this schema: ${toJson(request.responseSchema)}`);

    const thread = this.#threadOf(messages);
    const fixed = tools.reduce((sum, tool) => sum + tool.bytes, Buffer.byteLength(prompt.join("")));
    const { steps, caveats, note } = fit(thread.update(messages), maxBytes - fixed, thread.sizeOf);
    const system = [...prompt, note].filter(Boolean).join("\n\n");

    const fields = toJson(this.#fields(request)).slice(0, -1);
    const offer = tools.length > 0 ? `,"tools":[${tools.map((tool) => tool.json).join(",")}]` : "";
    const opening = `${fields}${offer},"${this.#target.protocol.threadField}":[`;
    const pieces = thread.piecesOf(steps);
    // With no item before it, the first has no comma.
    if (!system) pieces[0] &&= pieces[0].subarray(1);
    const head = Buffer.from(system ? opening + toJson({ role: "system", content: system }) : opening);
    return {
      json: Buffer.concat([head, ...pieces, CLOSING]),
      bytes: steps.reduce((sum, step) => sum + thread.sizeOf(step), fixed),
      caveats,
    };
  }

  #threadOf([first]: readonly Message[]): EncodedThread {
    const thread = (first && this.#threads.get(first)) ?? new EncodedThread((step, next) => this.#step(step, next));
    if (first) this.#threads.set(first, thread);
    return thread;
  }

  #fields({ tools, toolChoice, responseSchema }: ModelRequest): object {
    const { protocol, model, quirks, formatsWithTools, settings } = this.#target;
    const calling = Boolean(tools?.length) && toolChoice !== "none";
    // Otherwise the prompt alone asks for the schema: the field takes only a plain object.
    const formatted = responseSchema?.properties && !quirks.has("noResponseFormat") && (formatsWithTools || !calling);
    const options = {
      toolChoice: tools?.length ? toolChoice : undefined,
      responseSchema: formatted ? repairSchema(responseSchema) : undefined,
      maxOutputTokens: settings.maxOutputTokens,
      quirks,
    };
    return {
      model,
      temperature: settings.temperature,
      ...protocol.fields(options),
      ...settings.extraBody,
      stream: true,
    };
  }

  #step({ lead, results }: Step, next: Step | undefined): Encoded {
    const { protocol, quirks, settings } = this.#target;
    const own = listed([lead, ...results].flatMap((message) => this.#items(message)));
    // A result may hold only text, so its images follow in a user message.
    const all = settings.vision ? results.flatMap(({ images = [] }) => images) : [];
    const images = all.filter((image) => VIEWABLE.test(image.mimeType));
    const content = images.flatMap((image) => protocol.imageParts("An image from the tool results above:", image));
    const isUserNext = images.length > 0 || next?.lead.role === "user";
    const bridge = results.length > 0 && isUserNext && quirks.has("noUserAfterTool") ? listed([BRIDGE]) : "";
    return {
      json: own + bridge + (images.length > 0 ? listed([{ role: "user", content }]) : ""),
      bytes: Buffer.byteLength(own) + images.length * IMAGE_BYTES,
    };
  }

  #items(message: Message): object[] {
    const { protocol, provider } = this.#target;
    const replay =
      message.role === "assistant" && message.replay?.provider === provider ? message.replay.data : undefined;
    // Some providers refuse an empty message.
    const filled = message.content || message.role === "assistant" ? message : { ...message, content: "(empty)" };
    return protocol.items(filled, replay);
  }

  #tool(tool: ToolSpec): Encoded {
    const known = this.#tools.get(tool);
    if (known) return known;
    const json = toJson(this.#target.protocol.tool(tool.name, tool.description, repairSchema(tool.parameters)));
    const encoded = { json, bytes: Buffer.byteLength(json) };
    this.#tools.set(tool, encoded);
    return encoded;
  }
}

function listed(items: object[]): string {
  return `,${toJson(items).slice(1, -1)}`;
}
