import {
  type Compilable,
  type CompiledQuery,
  type Insertable,
  type Kysely,
  PostgresAdapter,
  type RawBuilder,
} from "kysely";
import { BelayError } from "../core/errors.ts";
import type { Tables } from "./tables.ts";

/** A connection, or a transaction on one. Run queries with `execute` or `prepared`, which keep odd text intact. */
export type Db = Kysely<Tables>;

export interface Result<Row> {
  rows: Row[];
  /** Whether an insert, update or delete touched any row. */
  changed: boolean;
}

// SQL text holds neither a NUL nor half a surrogate pair, so each is stored as ESCAPE and four hexadecimal digits.
// JSON never has these characters or ESCAPE unescaped, so bodies and all ordinary names are stored as they are.
const ESCAPE = "\u0001";
const UNSTORABLE = new RegExp(`[\0${ESCAPE}\\p{Surrogate}]`, "gu");
const ESCAPED = new RegExp(`${ESCAPE}(.{4})`, "g");

function toStored(value: unknown): unknown {
  if (typeof value !== "string") return value;
  return value.replace(UNSTORABLE, (unit) => ESCAPE + unit.charCodeAt(0).toString(16).padStart(4, "0"));
}

function fromStored<Row>(row: Row): Row {
  const columns = { ...row };
  for (const name in columns) {
    const value = columns[name];
    if (typeof value !== "string" || !value.includes(ESCAPE)) continue;
    const text = value.replace(ESCAPED, (_match, code: string) => String.fromCharCode(Number.parseInt(code, 16)));
    Object.assign(columns as object, { [name]: text });
  }
  return columns;
}

async function send<Row>(db: Db, query: CompiledQuery<Row>, values: readonly unknown[]): Promise<Result<Row>> {
  const { rows, numAffectedRows } = await db.executeQuery<Row>({ ...query, parameters: values.map(toStored) });
  return { rows: rows.map(fromStored), changed: Boolean(numAffectedRows) };
}

/** Compiles and runs a query whose shape varies. */
export function execute<Row>(db: Db, query: Compilable<Row>): Promise<Result<Row>> {
  const compiled = query.compile();
  return send(db, compiled, compiled.parameters);
}

/** Lets `execute` and `prepared` take a statement that is written as SQL. */
export function compilable<Row>(db: Db, statement: RawBuilder<Row>): Compilable<Row> {
  return { compile: () => statement.compile(db) };
}

export function isPostgres(db: Db): boolean {
  return db.getExecutor().adapter instanceof PostgresAdapter;
}

class Slot {
  constructor(readonly name: PropertyKey) {}
}

/**
 * A query of fixed shape, compiled once for each SQL dialect. `build` gets placeholders in place of the values,
 * so it may hand them to the query but not look at them.
 */
export function prepared<Values extends object, Row>(
  build: (db: Db, values: Values) => Compilable<Row>,
): (db: Db, values: Values) => Promise<Result<Row>> {
  const slots = new Proxy({} as Values, { get: (_target, name) => new Slot(name) });
  const byDialect = new WeakMap<object, CompiledQuery<Row>>();
  return (db, values) => {
    const { adapter } = db.getExecutor();
    const query = byDialect.get(adapter) ?? build(db, slots).compile();
    byDialect.set(adapter, query);
    const fill = (value: unknown): unknown =>
      value instanceof Slot ? (Reflect.get(values, value.name) ?? null) : value;
    return send(db, query, query.parameters.map(fill));
  };
}

const inserts = new Map<string, ReturnType<typeof prepared>>();

/** Inserts a row, and says whether it did. With `orSkip`, a row whose key is taken is left out. */
export async function insert<Table extends keyof Tables>(
  db: Db,
  table: Table,
  row: Insertable<Tables[Table]>,
  { orSkip = false } = {},
): Promise<boolean> {
  const columns = Object.keys(row);
  const shape = `${table} (${columns}) ${orSkip}`;
  const query =
    inserts.get(shape) ??
    prepared((db, slots) => {
      const values = Object.fromEntries(columns.map((name) => [name, Reflect.get(slots, name)]));
      const plain = db.insertInto<keyof Tables>(table).values(values);
      return orSkip ? plain.onConflict((conflict) => conflict.doNothing()) : plain;
    });
  inserts.set(shape, query);
  return (await query(db, row)).changed;
}

type WithoutNulls<Row> = { [Key in keyof Row]: null extends Row[Key] ? NonNullable<Row[Key]> | undefined : Row[Key] };

/** A row as the API gives it, where a column that is null is left out. */
export function withoutNulls<Row extends object>(row: Row): WithoutNulls<Row> {
  return Object.fromEntries(Object.entries(row).filter(([, value]) => value !== null)) as WithoutNulls<Row>;
}

/** Any ISO 8601 time, in the one form that the tables hold. */
export function storedTime(time: string): string {
  const ms = Date.parse(time);
  if (Number.isNaN(ms)) throw new BelayError("invalid_request", `"${time}" is not an ISO 8601 time.`);
  return new Date(ms).toISOString();
}
