# yaml-language-server: $schema=../schema.json
# pig at 33f42714e, as a monolith under /admin. Behind pig's gateway, the token route is /auth/oauth2/token.
# Tested against a stand-in written from that source, not the real app.
#
# The sidecar answers sends, so the app's captcha and account checks no longer run on them. If your pages take only
# four digits, set code.length.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:9999}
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
    send: { route: GET /admin/sysMessage/send/smsCode, target: query.mobile }
    verify:
      - route: POST /admin/oauth2/token
        when: { param.grant_type: mobile }
        except: { param.grant_type: [password, refresh_token, authorization_code, client_credentials] }
        target: { from: param.mobile, strip: SMS@ }
        code: param.code
        verdict: { accepted: { status: 200 } }
        replies: { refused: { status: 401, body: &failed { code: 1, msg: "{message}", data: null } } }
      - &register { route: POST /admin/register/user, target: body.phone, code: body.code }
      - { <<: *register, route: POST /admin/register/password }
      - { <<: *register, route: "POST /admin/register/forget/{code}", code: path.code }
    handoff:
      type: redis
      url: ${APP_REDIS_URL:-redis://127.0.0.1:6379}
      key: DEFAULT_CODE_KEY:SMS@{target}
      value: "{code}"
      encoding: java
      code: { length: 16 }
    verdict: { accepted: { body.code: 0 } }
    replies:
      sent: { status: 200, body: { code: 0, msg: null, data: true } }
      refused: { status: 200, body: *failed }
