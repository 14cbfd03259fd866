# yaml-language-server: $schema=../schema.json
# django-allauth 65.15: login by e-mailed code (ACCOUNT_LOGIN_BY_CODE_ENABLED), under /accounts/.
# Tested against the real app.
#
# In the app's settings, point mail at the relay:
#   EMAIL_HOST = "127.0.0.1"; EMAIL_PORT = 2525; EMAIL_HOST_USER = "app"; EMAIL_HOST_PASSWORD = <the relay's password>
# Leave ACCOUNT_LOGIN_BY_CODE_REQUIRED and ACCOUNT_EMAIL_VERIFICATION_BY_CODE_ENABLED off, as they are by default.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:8000}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.

providers:
  mail: { type: smtp, url: "${SMTP_URL:-smtp://127.0.0.1:25}", from: "${MAIL_FROM:-codes@example.com}" }

relay:
  smtp: { listen: "${RELAY_SMTP:-127.0.0.1:2525}", password: "${RELAY_PASSWORD}", passThrough: mail }

flows:
  login:
    channel: email
    providers: [mail]
    code: { ttl: 3m, attempts: 3 } # The app's own limits, which still apply.
    bind: cookie.sessionid
    send:
      - route: POST /accounts/login/code/
        target: body.email
        allow: &allow [body.csrfmiddlewaretoken, param.next]
        verdict: { accepted: { status: 302 } }
      - route: POST /accounts/login/code/confirm/
        when: { body.action: resend }
        allow: *allow # Without resends enabled the app takes this for a guess, so `code` must not be allowed.
        verdict: { accepted: { status: 302 } }
    verify:
      route: POST /accounts/login/code/confirm/
      when: { body.action: { present: false } }
      code: body.code
      onWrongCode: decoy
    block:
      - POST /accounts/password/reset/confirm/
      - POST /accounts/phone/verify/
      - POST /accounts/phone/change/
      - POST /_allauth/{client}/v1/auth/code/request
      - POST /_allauth/{client}/v1/auth/code/resend
      - POST /_allauth/{client}/v1/auth/code/confirm
    handoff: { type: relay, via: smtp, pattern: '\n([A-Z]{4}-[A-Z]{4})\r?\n' }
    verdict:
      # The last wrong code redirects too, back to the first page.
      wrongCode: [{ status: 200 }, { header.location: { startsWith: /accounts/login/code/ } }]
      accepted: { status: 302 }
    replies:
      refused: { body: '<!doctype html><title>Sign in</title><p>{message}</p><p><a href="">Back</a></p>' }
