import type { Request, Response } from "express";
import type { z } from "zod";
import type { Caller } from "../host/access.ts";
import type { Host } from "../host/host.ts";
import type { Replies } from "./replies.ts";

/** What the routes of one service work on. */
export interface Service {
  host: Host;
  metrics: { text(): Promise<string> };
}

interface Exchange<Body, Query> extends Service {
  body: Body;
  query: Query;
  /** A part of the path. */
  param(name: string): string;
  req: Request;
  res: Response;
}

interface RouteBase<Body extends z.ZodType, Query extends z.ZodType, Name> {
  summary: string;
  body?: Body;
  /** How many JSON values the body may hold, if that is not `MAX_VALUES`. */
  maxValues?: number;
  query?: Query;
  /** The request headers that it reads, each with its meaning. */
  headers?: Record<string, string>;
  /** The schema of what `handle` returns. */
  reply?: Name;
  /** The schema and the meaning of a reply of 202, if it can give one. */
  accepted?: { reply: keyof Replies; meaning: string };
  /** The media types in which it answers by itself. */
  produces?: readonly string[];
}

type Handler<Given, Name extends keyof Replies> = {
  handle(exchange: Given): Replies[NoInfer<Name>] | Promise<Replies[NoInfer<Name>] | undefined> | Promise<void>;
};

/**
 * One route of the service. Only a route that says `public` runs without a caller; any other is authenticated and
 * counted against its tenant first. What `handle` returns is sent as JSON, unless it has answered by itself.
 */
type RouteDefinition<
  Body extends z.ZodType = z.ZodType,
  Query extends z.ZodType = z.ZodType,
  Name extends keyof Replies = keyof Replies,
> = RouteBase<Body, Query, Name> &
  (
    | ({ public: true } & Handler<Exchange<z.output<Body>, z.output<Query>>, Name>)
    | ({ public?: false } & Handler<Exchange<z.output<Body>, z.output<Query>> & { caller: Caller }, Name>)
  );

export type Route = RouteDefinition & { method: "get" | "post" | "patch" | "delete"; path: string };

/** Gives a handler the types of its own schemas. */
export function route<Body extends z.ZodType, Query extends z.ZodType, Name extends keyof Replies = never>(
  method: Route["method"],
  path: string,
  definition: RouteDefinition<Body, Query, Name>,
): Route {
  return { method, path, ...definition };
}
