// The load: streamed turns over HTTP, each checked against the answer that it must give.
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { answerOn, questionOn } from "./mock.mjs";

/** Question, tool call, result and answer. */
export const MESSAGES_PER_TURN = 4;
const TURN_MS = 180_000;

// Idle sockets are dropped well before a server would, so that no request meets one that is closing.
const agent = new http.Agent({ keepAlive: true, timeout: 2000 });
let sequence = 0;

/** The body of a reply that must have status 200, and how long it took. */
export async function request(url, body, key) {
  const began = performance.now();
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const options = { agent, signal: AbortSignal.timeout(TURN_MS), headers };
  const sent = http.request(url, { ...options, method: body ? "POST" : "GET" }).end(body && JSON.stringify(body));
  const [response] = await once(sent, "response");
  const reply = await text(response);
  if (response.statusCode !== 200) throw new Error(`${url} gave ${response.statusCode}: ${reply}`);
  return { reply, ms: performance.now() - began };
}

/** One turn, on a new thread or on `thread`, which is `{ id, messages }` and is kept up to date. Gives its latency. */
export async function turn({ url, isReplica }, thread = { messages: 0 }) {
  const service = `web-${++sequence}`;
  const body = { message: questionOn(service), threadId: thread.id, stream: true };
  const { reply, ms } = await request(`${url}/api/v1/experts/bench/chat`, body);
  thread.messages += MESSAGES_PER_TURN;
  const deltas = [...reply.matchAll(/^event: text\.delta\ndata: (.*)$/gm)].map(([, data]) => JSON.parse(data).text);
  const expected = answerOn(service, thread.messages - 1);
  // A replica leaves out another's live text once it has read the whole message from the log.
  const isAnswered = isReplica ? reply.includes(`"answer":"${expected}"`) : deltas.join("") === expected;
  if (isAnswered && reply.includes('"status":"completed"')) return ms;
  const got = `"${deltas.join("").slice(0, 80)}", not "${expected.slice(0, 30)}…"`;
  throw new Error(`A turn answered ${got}. Its stream ended with:\n${reply.slice(-600)}`);
}

/** Runs `job` `count` times, `clients` at a time, and gives the results. */
export async function repeat(count, clients, job) {
  const results = [];
  let started = 0;
  const client = async () => {
    while (started++ < count) results.push(await job());
  };
  await Promise.all(Array.from({ length: clients }, client));
  return results;
}

/** The times of 50 requests for a list, which must have `rows` rows. They are in the reply's last array. */
export async function listTimes(url, key, rows) {
  const replies = await repeat(50, 1, () => request(url, undefined, key));
  const { length } = Object.values(JSON.parse(replies[0].reply)).findLast(Array.isArray);
  if (length !== rows) throw new Error(`${url} listed ${length} rows, and not ${rows}.`);
  return replies.map(({ ms }) => ms);
}

/** The cost of a turn on a new thread, under load. */
export async function underLoad(service, { turns, clients }) {
  await repeat(turns >> 1, clients, () => turn(service));
  return service.measure("load", turns, () => repeat(turns, clients, () => turn(service)));
}

/** The cost of a turn while `thread` grows past `messages`: 40 turns, half of them on each side of that length. */
export async function atLength(service, thread, messages) {
  const turns = 40;
  const before = Math.round((messages - thread.messages) / MESSAGES_PER_TURN - turns / 2);
  await repeat(before, 1, () => turn(service, thread));
  return service.measure("long", turns, () => repeat(turns, 1, () => turn(service, thread)));
}
