# Run `traefik --configFile traefik.yaml` in this folder. Traefik is the first proxy that clients reach.
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    # Traefik replaces a client's X-Forwarded-For, unless forwardedHeaders names that client as a proxy.
    address: ":8000"

providers:
  file:
    filename: routes.yaml
