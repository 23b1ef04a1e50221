apiVersion: v2
name: belay
description: AI experts that work through MCP servers, as one pod with a volume or as replicas with PostgreSQL and Temporal.
version: 0.2.0
kubeVersion: ">=1.27.0-0"
