# yaml-language-server: $schema=../schema.json
# litemall at a1ef964a.
# Tested against a stand-in written from that source, not the real app.
#
# The app keeps its codes in memory and sends them itself, so the sidecar only limits sends and guesses.

listen: ${LISTEN:-0.0.0.0:8000}
upstream: ${APP_URL:-http://127.0.0.1:8080}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-CN}", appFormat: national }

flows:
  member:
    code: { ttl: 1m }
    send:
      - { route: POST /wx/auth/regCaptcha, target: body.mobile, verdict: &verdict { accepted: { body.errno: 0 } } }
      - { route: POST /wx/auth/captcha, target: body.mobile, verdict: *verdict, allow: body.type }
    verify:
      - &verify
        route: POST /wx/auth/register
        target: body.mobile
        code: body.code
        allow: [body.username, body.password, body.wxCode]
      - { <<: *verify, route: POST /wx/auth/reset }
      - { <<: *verify, route: POST /wx/auth/resetPhone }
    handoff: { type: none }
    verdict: { <<: *verdict, wrongCode: { body.errno: 703 } }
    replies:
      refused: { status: 200, body: { errno: 702, errmsg: "{message}" } }
