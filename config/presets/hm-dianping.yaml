# yaml-language-server: $schema=../schema.json
# hm-dianping, as in cs001020/hmdp at b9026b6. Copies of this course project differ.
# Tested against a stand-in written from that source, not the real app.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:8081}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-CN}", appFormat: national }

providers:
  sms: { type: webhook, url: "${SMS_URL:-http://127.0.0.1:4000/sms}" } # Or twilio, aliyun, tencent and others.

flows:
  login:
    providers: [sms]
    message: 您的验证码是 {code}，请勿告诉他人。
    send: { route: POST /user/code, target: param.phone }
    verify: { route: POST /user/login, target: body.phone, code: body.code }
    handoff:
      type: redis
      url: ${APP_REDIS_URL:-redis://127.0.0.1:6379}
      key: login:code:{target}
      value: "{code}"
    verdict: { accepted: { body.success: true } }
    replies:
      sent: { status: 200, body: { success: true } }
      refused: { status: 200, body: { success: false, errorMsg: "{message}" } }
