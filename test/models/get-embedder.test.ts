import { expect, test } from "vitest";
import { getEmbedder } from "../../src/models/get-embedder.ts";
import { fails, provider, replies } from "./provider.ts";

const embeds = (res, { input }) =>
  replies(200, { data: input.map((text, index) => ({ index, embedding: [Number(text)] })).reverse() })(res);

test("embeds in batches, in order, and repeats only the batch that failed", async () => {
  const { baseUrl, requests } = await provider(embeds, fails(503, "busy"), embeds);
  const numbers = Array.from({ length: 70 }, (_, n) => n);
  expect(await getEmbedder({ baseUrl, model: "e" })(numbers.map(String))).toEqual(numbers.map((n) => [n]));
  expect(requests.map(({ body }) => body.input.length)).toEqual([32, 32, 32, 6]);
  expect(requests[0]).toMatchObject({ url: "/v1/embeddings", body: { model: "e" } });
});

test("finds the server's embedding model, and asks nothing for no texts", async () => {
  const { baseUrl, requests } = await provider(replies(200, { data: [{ id: "qwen" }, { id: "bge-m3" }] }), embeds);
  const embed = getEmbedder({ baseUrl });
  expect([await embed([]), requests.length]).toEqual([[], 0]);
  await embed(["1"]);
  expect(requests[1].body.model).toBe("bge-m3");
});

test("fails rather than pair texts with the wrong vectors", async () => {
  const { baseUrl } = await provider(replies(200, { data: [{ embedding: [1] }, { embedding: [null] }] }));
  await expect(getEmbedder({ baseUrl, model: "e", retries: 0 })(["a", "b"])).rejects.toThrow(/1 usable vector/);
});

test("throws the signal's reason when aborted", async () => {
  const controller = new AbortController();
  const { baseUrl } = await provider(() => controller.abort("enough"));
  await expect(getEmbedder({ baseUrl, model: "e" })(["a"], controller.signal)).rejects.toBe("enough");
});

test("has no offline mode", () => {
  expect(() => getEmbedder({})).toThrow(/need a provider/);
});
