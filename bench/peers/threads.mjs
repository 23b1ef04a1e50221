// Storage for the libraries that bring none: a row for each message, synced to disk as Belay's are.
import Database from "better-sqlite3";

const db = new Database("threads.db");
db.exec(`
  pragma journal_mode = wal;
  pragma synchronous = full;
  create table messages (id integer primary key, thread text not null, body text not null);
  create index by_thread on messages (thread)`);
const select = db.prepare("select body from messages where thread = ? order by id").pluck();
const insert = db.prepare("insert into messages (thread, body) values (?, ?)");

export const load = (threadId) => select.all(threadId).map((body) => JSON.parse(body));

export const append = db.transaction((threadId, messages) => {
  for (const message of messages) insert.run(threadId, JSON.stringify(message));
});
