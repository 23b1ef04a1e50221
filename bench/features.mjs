// The cases of `growth` for the record of writes, incidents and notices. What a filter looks for is always in the oldest
// 100 rows, so a list that passes over the others grows with them.
import { once } from "node:events";
import http from "node:http";
import { SECRET, sendAlert } from "./alerts.mjs";
import { listTimes, repeat } from "./client.mjs";
import { median } from "./report.mjs";

const RARE = 100;
const WRITES_PER_THREAD = 10;
const PHASE_MS = 600_000;
const PEOPLE = { admin: ["admin"], auditor: ["auditor"], member: ["sre"], guest: [] };
const keyOf = (user) => `the-benchmark-key-of-${user}`;
const auth = {
  apiKeys: Object.entries(PEOPLE).map(([user, roles]) => ({ key: keyOf(user), tenant: "local", user, roles })),
};
const triggers = { alerts: { type: "alertmanager", expert: "bench", secret: SECRET, maxRunsPerHour: 1 } };

const accepted = (user) => ({ type: "run.accepted", expert: "bench", user, roles: [], context: {}, input: {} });
const finished = {
  type: "run.finished",
  status: "completed",
  usage: { inputTokens: 1, outputTokens: 1 },
  durationMs: 1,
};
const sharedWithMembers = { type: "thread.updated", by: "admin", shared: PEOPLE.member };

/** Stores `count` threads, a minute apart and oldest first. `factsOf(n)` gives the log of each. */
function fill(withStore, count, factsOf) {
  let started = 0;
  return withStore((store) =>
    repeat(count, 10, () => {
      const n = started++;
      const common = {
        runId: `run-${n}`,
        branch: "main",
        time: new Date(Date.now() - (count - n) * 60_000).toISOString(),
      };
      const entries = factsOf(n).map((fact, at) => ({ ...common, seq: at + 1, ...fact }));
      return store.append({ tenant: "local", threadId: `thread-${n}` }, entries);
    }),
  );
}

/** `lists` has, for each title, who asks, the path, and how many rows must come. */
async function timeLists({ url }, lists) {
  const figures = {};
  for (const [title, [user, path, rows]] of Object.entries(lists)) {
    figures[`${title}, ms`] = Math.min(...(await listTimes(`${url}/api/v1/${path}`, keyOf(user), rows)));
  }
  return figures;
}

function threadWithWrites(n) {
  const isRare = n < RARE / WRITES_PER_THREAD;
  const calls = Array.from({ length: WRITES_PER_THREAD }, (_, at) => {
    const call = { callId: `call-${n}-${at}`, name: "restart", server: isRare ? "rare" : "ops", arguments: { at } };
    return [
      { ...call, type: "tool.started", safe: false, approvedBy: [isRare ? "guest" : "admin"] },
      { ...call, type: "tool.finished", outcome: isRare ? "unknown" : "ok", attempts: 1, durationMs: 1, text: "" },
    ];
  });
  const sharing = isRare || n % 2 === 0 ? [sharedWithMembers] : [];
  return [accepted(isRare ? "rare" : `user-${n % 50}`), ...sharing, ...calls.flat(), finished];
}

function incident(n) {
  const isFiring = n < RARE;
  const receipt = { id: `receipt-${n}`, outcome: isFiring ? "rate" : "resolved", threadId: `thread-${n}` };
  const changes = [{ key: `alert-${n}`, subject: `alert-${n}`, isFiring }];
  const opened = {
    trigger: "alerts",
    group: `old-${n}`,
    number: 1,
    user: "trigger:alerts",
    expert: "bench",
    title: "Old",
  };
  return [
    { type: "incident.opened", ...opened },
    sharedWithMembers,
    { type: "alerts", trigger: "alerts", receipt, changes, firing: Number(isFiring) },
  ];
}

/** Two runs, so that the second notice waits behind the first. */
const threadWithNotices = (n) =>
  ["a", "b"].flatMap((run) =>
    [accepted("admin"), { ...finished, notify: [{ notifier: "hook" }] }].map((fact) => ({
      ...fact,
      runId: `${run}-${n}`,
    })),
  );

/** A webhook's receiver. `answer` makes it give a status, and gives the ms for each of `count` notices to have got it. */
async function startReceiver() {
  let phase;
  const server = http.createServer((req, res) => {
    req.resume();
    res.writeHead(phase.status).end();
    phase.began ??= performance.now();
    phase.ids.add(req.headers["webhook-id"]);
    if (phase.ids.size === phase.count) server.emit("done", (performance.now() - phase.began) / phase.count);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    async answer(status, count) {
      phase = { status, count, ids: new Set() };
      return (await once(server, "done", { signal: AbortSignal.timeout(PHASE_MS) }))[0];
    },
    close: () => server.close().closeAllConnections(),
  };
}

export const FEATURES = {
  writes: {
    usual: 5000,
    title: "Writes on record",
    async measure(size, { serve, withStore }) {
      await fill(withStore, size / WRITES_PER_THREAD, threadWithWrites);
      const lists = {
        "An auditor lists 100": ["auditor", "writes", RARE],
        "Those of one user": ["auditor", "writes?user=rare", RARE],
        "Those to one server": ["auditor", "writes?server=rare", RARE],
        "Those whose outcome is unknown": ["auditor", "writes?outcome=unknown", RARE],
        "That of one call": ["auditor", "writes?callId=call-0-0", 1],
        "A member who sees half of them lists 100": ["member", "writes", RARE],
        "That member lists the unknown ones": ["member", "writes?outcome=unknown", RARE],
        "Someone who approved 100 and sees no others": ["guest", "writes", RARE],
      };
      return serve((service) => timeLists(service, lists), { auth });
    },
  },
  incidents: {
    usual: 2000,
    title: "Incidents stored",
    async measure(size, { serve, withStore }) {
      await fill(withStore, size, incident);
      const lists = {
        "Listing 100 incidents": ["admin", "threads?incident=any", RARE],
        "Those that are firing": ["admin", "threads?incident=firing", RARE],
        "The same for a member": ["member", "threads?incident=firing", RARE],
        "Listing 100 receipts": ["admin", "triggers", RARE],
        "Those with one outcome": ["admin", "triggers?outcome=rate", RARE],
      };
      const measure = async (service) => {
        const figures = await timeLists(service, lists);
        let sent = 0;
        const send = () => repeat(200, 1, async () => (await sendAlert(service.url, sent++)).ms);
        await send();
        const { cpuMs, latencies } = await service.measure("intake", 200, send);
        return { "CPU ms per new alert": cpuMs, "Acknowledging it, ms": median(latencies), ...figures };
      };
      return serve(measure, { auth, triggers });
    },
  },
  notices: {
    usual: 1000,
    title: "Notices waiting",
    async measure(size, { serve, withStore }) {
      await fill(withStore, size / 2, threadWithNotices);
      const receiver = await startReceiver();
      const notifiers = { hook: { type: "webhook", url: receiver.url, secret: btoa(SECRET) } };
      const lists = {
        "Listing 100 notices": ["admin", "notices", RARE],
        "Those that were given up": ["admin", "notices?status=failed", 0],
        "Those of one thread": ["admin", "notices?threadId=thread-0", 2],
      };
      const failing = receiver.answer(503, size / 2);
      const measure = async (service) => ({
        "A failed attempt while the receiver is down, ms": await failing,
        ...(await timeLists(service, lists)),
        "A delivery once it is back, ms": await receiver.answer(200, size),
      });
      return serve(measure, { auth, notifiers }).finally(receiver.close);
    },
  },
};
