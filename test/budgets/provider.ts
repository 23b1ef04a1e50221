import { delta, finish, provider, sse, streams } from "../models/provider.ts";

export const PRICE = { input: 2, output: 10 };

/** An answer that used 1,000 input and 100 output tokens, which at `PRICE` cost $0.003. */
export const answers = (content = "fine", usage: object = { prompt_tokens: 1000, completion_tokens: 100 }) =>
  streams(delta({ content }), { ...finish(), usage }, "[DONE]");

/** Asks for one call, with the usage of `answers`. */
export const asksFor = (name: string, args: object = {}) =>
  streams(
    delta({ tool_calls: [{ index: 0, id: "c", function: { name, arguments: JSON.stringify(args) } }] }),
    { ...finish("tool_calls"), usage: { prompt_tokens: 1000, completion_tokens: 100 } },
    "[DONE]",
  );

/** Streams `content`, and then nothing more. */
export const stallsAfter = (content: string) => (res) =>
  res.writeHead(200, { "content-type": "text/event-stream" }).write(sse(delta({ content })));

/** A provider that keeps every request waiting until `release`, and then answers them all. */
export async function heldProvider() {
  const held = [];
  let isHolding = true;
  const server = await provider((res) => (isHolding ? held.push(res) : answers()(res)));
  const release = () => {
    isHolding = false;
    for (const res of held) answers()(res);
  };
  return { ...server, release };
}

/** The files of a project whose expert `probe` asks the model at `baseUrl`. */
export const projectWith = (baseUrl: string, budgets: object, model: object = {}) => ({
  "belay.yaml": { models: { default: { baseUrl, model: "m", price: PRICE, ...model } }, budgets },
  "experts/probe.yaml": { name: "probe", prompt: "Hi" },
});
