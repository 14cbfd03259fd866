# The sidecar behind Traefik, with both on one machine.
listen: 127.0.0.1:8080
admin: { listen: "127.0.0.1:9090" }
upstream: http://127.0.0.1:3000
# The address from which Traefik connects. Without it, all clients would share that address's limits.
trustedProxies: [127.0.0.1]
budget: { max: 1000, per: 1d }

phone: { defaultRegion: US }
providers:
  # Prints each code to standard output. Put a real provider here.
  main: { type: console }

flows:
  login:
    providers: [main]
    limits:
      - { by: ip, max: 3, per: 10m }
    send:
      - { route: POST /api/sms/send, target: body.phone }
    verify:
      - { route: POST /api/login, target: body.phone, code: body.code }
    handoff: { type: header, secret: "${ASSERTION_KEY}" }
