# yaml-language-server: $schema=../schema.json
# JeecgBoot at cb4d60610, under /jeecg-boot.
# Tested against a stand-in written from that source, not the real app.
#
# The sidecar answers sends, so the app's checks of the request's signature and of the account no longer run on them.
# Changing a password or number, or closing an account, by SMS while logged in is blocked.

listen: ${LISTEN:-0.0.0.0:8000}
upstream: ${APP_URL:-http://127.0.0.1:8080}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-CN}", appFormat: national }

providers:
  sms: { type: webhook, url: "${SMS_URL:-http://127.0.0.1:4000/sms}" } # Or twilio, aliyun, tencent and others.

flows:
  login: &login
    providers: [sms]
    message: 您的验证码是 {code}，请勿告诉他人。
    send: &send { route: POST /jeecg-boot/sys/sms, target: body.mobile, when: { body.smsmode: 0 } }
    verify:
      - { route: POST /jeecg-boot/sys/phoneLogin, target: body.mobile, code: body.captcha }
      - { route: POST /jeecg-boot/sys/thirdLogin/bindingThirdPhone, target: body.mobile, code: body.captcha }
    handoff:
      type: redis
      url: ${APP_REDIS_URL:-redis://127.0.0.1:6379}
      key: phone_msg{target}
      value: "{code}"
      encoding: json
      code: { length: 16 }
    verdict: { accepted: { body.success: true } }
    replies:
      sent: { status: 200, body: { success: true, message: "", code: 200, result: null, timestamp: "{nowMs}" } }
      refused: { status: 200, body: { success: false, message: "{message}", code: 500, result: null, timestamp: "{nowMs}" } }

  register:
    <<: *login
    send: { <<: *send, when: { body.smsmode: 1 } }
    verify: { route: POST /jeecg-boot/sys/user/register, target: body.phone, code: body.smscode }

  reset:
    <<: *login
    send: { <<: *send, when: { body.smsmode: 2 } }
    verify:
      - { route: POST /jeecg-boot/sys/user/phoneVerification, target: body.phone, code: body.smscode, consume: false }
      - { route: GET /jeecg-boot/sys/user/passwordChange, target: query.phone, code: query.smscode }
    block:
      - POST /jeecg-boot/sys/sendChangePwdSms
      - POST /jeecg-boot/sys/user/sendChangePhoneSms
      - PUT /jeecg-boot/sys/user/changePhone
      - POST /jeecg-boot/sys/user/sendLogOffPhoneSms
      - PUT /jeecg-boot/sys/user/userLogOff
