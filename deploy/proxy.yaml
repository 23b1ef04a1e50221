# Traefik in front of the replicas in docker-compose.yml. No request needs a particular replica.
http:
  routers:
    belay: { rule: "PathPrefix(`/`)", service: belay, middlewares: [retry] }
  middlewares:
    # Only for a request that could not be sent.
    retry:
      retry: { attempts: 3 }
  services:
    belay:
      loadBalancer:
        servers:
          - url: http://replica-1:8787
          - url: http://replica-2:8787
        healthCheck: { path: /readyz, interval: 1s, timeout: 5s }
