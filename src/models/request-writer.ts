import type { Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { ToolSpec } from "../core/tool.ts";
import { type Protocol, type Quirk, toJson } from "./protocol.ts";
import { repairSchema } from "./repair-schema.ts";
import type { ModelSettings } from "./settings.ts";
import { fit, type Step, stepsOf } from "./transcript.ts";

/** What an image is taken to cost, in bytes of text. Its own size says little about its tokens. */
const IMAGE_BYTES = 4000;
const VIEWABLE = /^image\/(png|jpeg|gif|webp)$/;
const BRIDGE = toJson({ role: "assistant", content: "I have the results." });

interface Encoded {
  json: string;
  bytes: number;
  /** Parts for the user message that follows a step's results, since a result itself may hold only text. */
  imageParts?: string;
}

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
  json: string;
  /** Its size as the context window counts it. */
  bytes: number;
  caveats: string[];
}

/** Writes requests for one model. Each message and tool is encoded once, so a long thread costs little more than a join. */
export class RequestWriter {
  readonly #target: Target;
  readonly #encoded = new WeakMap<Message | ToolSpec, Encoded>();

  constructor(target: Target) {
    this.#target = target;
  }

  write(request: ModelRequest, maxBytes: number): WrittenRequest {
    const { protocol } = this.#target;
    const tools = (request.tools ?? []).map((tool) => this.#tool(tool));
    const all = stepsOf(request.messages);
    // Many chat templates take one system message only, so those that open the thread join the prompt.
    const opened = all.findIndex((step) => step.lead.role !== "system");
    const prompt = [
      request.system,
      ...all.splice(0, opened < 0 ? all.length : opened).map((step) => step.lead.content),
    ];
    if (request.responseSchema)
      prompt.push(`Give your final answer as JSON alone, in this schema: ${toJson(request.responseSchema)}`);

    const fixed = tools.reduce((sum, tool) => sum + tool.bytes, Buffer.byteLength(prompt.join("")));
    const { steps, caveats, note } = fit(all, maxBytes - fixed, (step) => this.#sizeOf(step));
    const system = [...prompt, note].filter(Boolean).join("\n\n");
    const thread = system ? [toJson({ role: "system", content: system }), ...this.#items(steps)] : this.#items(steps);

    const fields = toJson(this.#fields(request)).slice(0, -1);
    const offer = tools.length > 0 ? `,"tools":[${tools.map((tool) => tool.json).join(",")}]` : "";
    return {
      json: `${fields}${offer},"${protocol.threadField}":[${thread.join(",")}]}`,
      bytes: steps.reduce((sum, step) => sum + this.#sizeOf(step), fixed),
      caveats,
    };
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

  #items(steps: Step[]): string[] {
    const bridged = this.#target.quirks.has("noUserAfterTool");
    const items: string[] = [];
    for (const [position, { lead, results }] of steps.entries()) {
      items.push(this.#message(lead).json);
      if (results.length === 0) continue;
      const encoded = results.map((result) => this.#message(result));
      for (const { json } of encoded) items.push(json);
      const images = encoded.flatMap(({ imageParts }) => imageParts ?? []);
      if (bridged && (images.length > 0 || steps[position + 1]?.lead.role === "user")) items.push(BRIDGE);
      if (images.length > 0) items.push(`{"role":"user","content":[${images.join(",")}]}`);
    }
    return items;
  }

  #sizeOf({ lead, results }: Step): number {
    return results.reduce((sum, result) => sum + this.#message(result).bytes, this.#message(lead).bytes);
  }

  #message(message: Message): Encoded {
    const known = this.#encoded.get(message);
    if (known) return known;
    const { protocol, provider, settings } = this.#target;
    const replay =
      message.role === "assistant" && message.replay?.provider === provider ? message.replay.data : undefined;
    // Some providers refuse an empty message.
    const filled = message.content || message.role === "assistant" ? message : { ...message, content: "(empty)" };
    const encoded = this.#keep(message, protocol.items(filled, replay));
    const images = (settings.vision && message.role === "tool" && message.images) || [];
    const shown = images.filter((image) => VIEWABLE.test(image.mimeType));
    if (shown.length > 0) {
      const parts = shown.flatMap((image) => protocol.imageParts("An image from the tool results above:", image));
      encoded.imageParts = toJson(parts).slice(1, -1);
      encoded.bytes += shown.length * IMAGE_BYTES;
    }
    return encoded;
  }

  #tool(tool: ToolSpec): Encoded {
    const { protocol } = this.#target;
    return (
      this.#encoded.get(tool) ??
      this.#keep(tool, [protocol.tool(tool.name, tool.description, repairSchema(tool.parameters))])
    );
  }

  #keep(key: Message | ToolSpec, items: object[]): Encoded {
    const json = toJson(items).slice(1, -1);
    const encoded = { json, bytes: Buffer.byteLength(json) };
    this.#encoded.set(key, encoded);
    return encoded;
  }
}
