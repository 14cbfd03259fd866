# yaml-language-server: $schema=../schema.json
# mall (mall-portal) at 74eebe06.
# Tested against a stand-in written from that source, not the real app.
#
# The app sends no message and returns the code to whoever asks. With the sidecar, it goes by SMS instead.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:8085}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-CN}", appFormat: national }

providers:
  sms: { type: webhook, url: "${SMS_URL:-http://127.0.0.1:4000/sms}" } # Or twilio, aliyun, tencent and others.

flows:
  member:
    providers: [sms]
    message: 您的验证码是 {code}，请勿告诉他人。
    send: { route: GET /sso/getAuthCode, target: param.telephone }
    verify:
      - &verify { route: POST /sso/register, target: param.telephone, code: param.authCode }
      - { <<: *verify, route: POST /sso/updatePassword }
    handoff:
      type: redis
      url: ${APP_REDIS_URL:-redis://127.0.0.1:6379}
      key: mall:ums:authCode:{target}
      value: "{code}"
      encoding: json
      code: { length: 16 }
    verdict: { accepted: { body.code: 200 } }
    replies:
      sent: { status: 200, body: { code: 200, message: 验证码已发送, data: null } }
      refused: { status: 200, body: { code: 500, message: "{message}", data: null } }
