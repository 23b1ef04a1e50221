import type { Request, Response } from "express";
import type { z } from "zod";
import type { Caller } from "../host/access.ts";
import type { Host } from "../host/host.ts";

interface Exchange<Body, Query> {
  host: Host;
  body: Body;
  query: Query;
  /** A part of the path. */
  param(name: string): string;
  req: Request;
  res: Response;
}

interface RouteBase<Body extends z.ZodType, Query extends z.ZodType> {
  method: "get" | "post" | "delete";
  path: string;
  summary: string;
  body?: Body;
  query?: Query;
}

/**
 * One route of the service. Only a route that says `public` runs without a caller; any other is authenticated and
 * counted against its tenant first. What `handle` returns is sent as JSON, unless it has answered by itself.
 */
export type Route<Body extends z.ZodType = z.ZodType, Query extends z.ZodType = z.ZodType> = RouteBase<Body, Query> &
  (
    | { public: true; handle(exchange: Exchange<z.output<Body>, z.output<Query>>): unknown }
    | { public?: false; handle(exchange: Exchange<z.output<Body>, z.output<Query>> & { caller: Caller }): unknown }
  );

/** Gives a handler the types of its own schemas. */
export function route<Body extends z.ZodType, Query extends z.ZodType>(definition: Route<Body, Query>): Route {
  return definition;
}
