# yaml-language-server: $schema=../schema.json
# FastAdmin at cc980287 (2023), on MySQL 8.0.16 or later, or MariaDB.
# Tested against a stand-in written from that source, not the real app.
#
# ThinkPHP reaches a handler by many URLs. Those known to us (?s= on any path, extra segments) are blocked. Also stop
# the app from issuing codes of its own, which leaves any other URL nothing to send or guess:
#   DELETE FROM fa_sms; ALTER TABLE fa_sms ADD CHECK (LENGTH(code) = 10);
#   DELETE FROM fa_ems; ALTER TABLE fa_ems ADD CHECK (LENGTH(code) = 10);
# Keep an SMS add-on installed, as the app asks it to confirm each code, and set user_register_captcha to `mobile`.
# Codes by e-mail are blocked. If your pages take only four digits, set code.length.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:80}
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
    send: &send { route: POST /api/sms/send, target: param.mobile, when: &logs-in { param.event: mobilelogin } }
    verify:
      - &verify { route: POST /api/user/mobilelogin, target: param.mobile, code: param.captcha }
      - &check { <<: *verify, route: POST /api/sms/check, consume: false, when: *logs-in }
      - &validate { <<: *check, route: POST /api/validate/check_sms_correct }
    handoff: &plant
      type: sql
      url: ${APP_DATABASE_URL:-mysql://app@127.0.0.1:3306/fastadmin}
      # Dated back, so that ten of the app's 120 seconds are left.
      plant: INSERT INTO fa_sms (event, mobile, code, times, ip, createtime) VALUES (:event, :target, :code, 0, LEFT(:ip, 30), :now - 110)
      remove: DELETE FROM fa_sms WHERE mobile = :target AND code = :code
      params: { event: mobilelogin }
      code: { length: 10 }
    verdict: { accepted: { body.code: 1 } }
    replies:
      sent: { status: 200, body: { code: 1, msg: 发送成功, time: "{now|text}", data: null } }
      refused: { status: 200, body: { code: 0, msg: "{message}", time: "{now|text}", data: null } }

  register:
    <<: *login
    send: { <<: *send, when: &registers [{ param.event: register }, { param.event: { present: false } }] }
    verify:
      - { <<: *verify, route: POST /api/user/register, code: param.code }
      - { <<: *verify, route: POST /index/user/register }
      - { <<: *check, when: *registers }
      - { <<: *validate, when: *registers }
    handoff: &plant-by-account
      <<: *plant
      params: { event: register }
      lookup: SELECT 1 FROM fa_user WHERE mobile = :target
      sendTo: new

  new-mobile:
    <<: *login
    send: { <<: *send, when: &changes { param.event: changemobile } }
    verify:
      - { <<: *verify, route: POST /api/user/changemobile }
      - { <<: *check, when: *changes }
      - { <<: *validate, when: *changes }
    handoff: { <<: *plant-by-account, params: { event: changemobile } }

  reset:
    <<: *login
    send: { <<: *send, when: &resets { param.event: resetpwd } }
    verify:
      - { <<: *verify, route: POST /api/user/resetpwd, when: { param.type: mobile } }
      - { <<: *check, when: *resets }
      - { <<: *validate, when: *resets }
    block:
      - query.s
      - POST /api/ems/*
      - POST /api/sms/send/*
      - POST /api/sms/check/*
      - POST /api/validate/check_sms_correct/*
      - POST /api/validate/check_ems_correct
      - POST /api/validate/check_ems_correct/*
      - POST /api/user/mobilelogin/*
      - POST /api/user/register/*
      - POST /api/user/changemobile/*
      - POST /api/user/resetpwd/*
      - POST /api/user/changeemail
      - POST /api/user/changeemail/*
      - POST /index/user/register/*
    handoff: { <<: *plant-by-account, params: { event: resetpwd }, sendTo: existing }
