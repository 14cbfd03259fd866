http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [drop-forwarded]
      service: otp-sidecar

  middlewares:
    # Traefik passes a client's Forwarded header on, and the app might believe it.
    drop-forwarded:
      headers:
        customRequestHeaders:
          Forwarded: ""

  services:
    otp-sidecar:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8080
