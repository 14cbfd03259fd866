upstream: http://127.0.0.1:3000
# The addresses of your ingress controller's pods. Whoever is in this range can claim any client address.
trustedProxies: [10.42.0.0/24]
budget: { max: 10000, per: 1d }
# A native sidecar gets SIGTERM after the app has gone, so there is no traffic left to wait for.
shutdown: { delay: 0s, timeout: 20s }

admin:
  token: ${file:/etc/otp-sidecar/secrets/admin-token}
store:
  redis: redis://:${file:/etc/otp-sidecar/secrets/redis-password}@otp-redis:6379
  namespace: shop
secrets:
  index: ${file:/etc/otp-sidecar/secrets/index-key}
  code: ${file:/etc/otp-sidecar/secrets/code-key}

phone: { defaultRegion: US }
providers:
  main:
    type: twilio
    accountSid: ${file:/etc/otp-sidecar/secrets/twilio-sid}
    authToken: ${file:/etc/otp-sidecar/secrets/twilio-token}
    from: "+12025550100"

flows:
  login:
    providers: [main]
    send:
      - { route: POST /api/sms/send, target: body.phone }
    verify:
      - { route: POST /api/login, target: body.phone, code: body.code }
    # The Redis in which the app looks for its codes.
    handoff:
      type: redis
      url: redis://:${file:/etc/otp-sidecar/secrets/shop-redis-password}@shop-redis:6379
      key: "login:code:{target}"
