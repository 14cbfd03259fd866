# yaml-language-server: $schema=schema.json
# What `otp-sidecar demo` runs. The sample app is not changed: only its SMS gateway URL points at the relay.
listen: "127.0.0.1:${PORT:-8080}"
upstream: "http://127.0.0.1:${APP_PORT:-3000}"
trustedProxies: [127.0.0.1] # lets you pose as any client with X-Forwarded-For
budget: { max: 10000, per: 1d }
admin: { listen: "127.0.0.1:${ADMIN_PORT:-9090}", token: "${ADMIN_TOKEN}" }
phone: { defaultRegion: US, allowRegions: [US, CA], appFormat: e164 }
risk: { detector: { grace: 15 } } # a small grace, so that an attack is stopped in seconds
log: { level: warn }

relay:
  http: { listen: "127.0.0.1:${RELAY_PORT:-2580}", password: "${RELAY_PASSWORD}" }

providers:
  main: { type: webhook, url: "http://127.0.0.1:${INBOX_PORT:-8081}/sms/main", secret: "${WEBHOOK_SECRET}" }
  spare: { type: webhook, url: "http://127.0.0.1:${INBOX_PORT:-8081}/sms/spare", secret: "${WEBHOOK_SECRET}" }

humanChecks:
  puzzle: { type: altcha }
inject: [/]

flows:
  login:
    providers: [main, spare]
    message: "Your Corner Shop code is {code}"
    send:
      - route: POST /api/sms/send
        target: body.phone
        humanCheck: { use: puzzle, after: { by: ip, max: 5, per: 1h } }
      - route: POST /api/mobile/sms/send # for the shop's phone app, which cannot show a human check
        target: body.phone
    verify:
      - route: POST /api/login
        target: body.phone
        code: body.code
    verdict: { accepted: { body.success: true } }
    handoff: { type: relay, via: http, to: body.to, text: body.text, pattern: 'code: (\d{4})' }
    replies: # in the shape that the shop's page already reads
      refused: { status: 200, body: { success: false, errorMsg: "{message}" } }
      cooldown: { status: 200, body: { success: false, errorMsg: "Please wait {retryAfterSeconds} s before asking again." } }
