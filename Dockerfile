# `--target single` leaves out Temporal's SDK, which only a cluster needs.
FROM node:24.13.0-bookworm-slim AS base

FROM base AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM build AS temporal
RUN npm ci --prefix deploy/temporal --ignore-scripts --no-audit --no-fund
RUN node --input-type=module -e 'await (await import("./dist/cluster/bundle.js")).saveBundle()'

FROM base AS single
# The system server lists processes with ps, and Temporal's SDK trusts the system's certificates.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates procps \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node /project /project/.belay \
  && ln -s /app/dist/cli/main.js /usr/local/bin/belay
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY --from=build /app/evals /app/evals
COPY --from=build /app/experts /app/experts
COPY --from=build /app/mcp-config /app/mcp-config
COPY --from=build /app/schemas /app/schemas
ENV NODE_ENV=production BELAY_HOST=0.0.0.0 BELAY_PORT=8787
# The image's user "node", by number so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /project
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.BELAY_PORT}/readyz`).then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["belay"]
CMD ["serve"]

FROM single AS cluster
COPY --from=temporal /app/deploy/temporal /app/deploy/temporal
COPY --from=temporal /app/dist/cluster /app/dist/cluster
