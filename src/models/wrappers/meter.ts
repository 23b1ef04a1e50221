import { defineModel, type Model } from "../../core/model.ts";
import type { Sizes } from "../provider.ts";
import type { ModelSettings } from "../settings.ts";
import { requestBytes } from "./fit-request.ts";

/**
 * Sends each attempt through the request's meter, if it has one. This wrapper is inside the retries, so the meter sees the
 * request as it was fitted, each retry, and the fallback with its own price.
 */
export function withMeter(model: Model, sizes: Sizes, { price, maxOutputTokens }: ModelSettings): Model {
  const attempt = { ...model, price, maxOutputTokens };
  return defineModel({
    ...model,
    stream: (request) => request.meter?.(attempt, request, requestBytes(request, sizes)) ?? model.stream(request),
  });
}
