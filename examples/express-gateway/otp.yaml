# Names a custom provider, so `otp-sidecar check` cannot read it; the gateway checks it when it starts.
upstream: ${APP_URL}
trustedProxies: []
budget: { max: 10000, per: 1d }
phone: { defaultRegion: US }

providers:
  main: { type: in-house, url: "${SMS_URL}", department: shop }

flows:
  login:
    providers: [main]
    send: { route: POST /api/code, target: body.phone }
    verify: { route: POST /api/login, target: body.phone, code: body.code }
    handoff: { type: header, secret: "${ASSERTION_KEY}" }
