# yaml-language-server: $schema=../schema.json
# yudao (ruoyi-vue-pro) at e4e460d563, on MySQL.
# Tested against a stand-in written from that source, not the real app.
#
# The sidecar answers every send, so the app's shipped fixed code, 9999, is never stored. The app reads `create_time`
# by the JVM's clock: if the database is in another time zone, correct NOW() below. A member's change of password
# names no number and is blocked. If your pages take only four digits, set code.length.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:48080}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-CN}", appFormat: national }

providers:
  sms: { type: webhook, url: "${SMS_URL:-http://127.0.0.1:4000/sms}" } # Or twilio, aliyun, tencent and others.

flows:
  member-login: &member
    providers: [sms]
    message: 您的验证码是 {code}，请勿告诉他人。
    send: &member-send { route: POST /app-api/member/auth/send-sms-code, target: body.mobile, when: { body.scene: 1 } }
    verify:
      - &verify { route: POST /app-api/member/auth/sms-login, target: body.mobile, code: body.code }
      - &check { <<: *verify, route: POST /app-api/member/auth/validate-sms-code, consume: false, when: { body.scene: 1 } }
    handoff: &plant
      type: sql
      url: ${APP_DATABASE_URL:-mysql://app@127.0.0.1:3306/ruoyi-vue-pro}
      plant: >-
        INSERT INTO system_sms_code (mobile, code, create_ip, scene, today_index, used, create_time)
        VALUES (:target, :code, LEFT(:ip, 15), :scene, 1, 0, NOW())
      remove: DELETE FROM system_sms_code WHERE mobile = :target AND code = :code AND scene = :scene
      params: { scene: 1 }
    verdict:
      accepted: { body.code: 0 }
      wrongCode: { body.code: [1002014000, 1002014001] }
    replies:
      sent: { status: 200, body: { code: 0, msg: "", data: true } }
      code_invalid: { status: 200, body: { code: 1002014000, msg: 验证码错误或已过期, data: null } }
      cooldown: { status: 200, body: { code: 1002014005, msg: 短信发送过于频繁, data: null } }
      refused: { status: 200, body: { code: "{status}", msg: "{message}", data: null } }

  member-new-mobile:
    <<: *member
    send: { <<: *member-send, when: { body.scene: 2 } }
    verify:
      - { <<: *verify, route: PUT /app-api/member/user/update-mobile } # Its optional `oldCode` is never right.
      - { <<: *check, when: { body.scene: 2 } }
    handoff: { <<: *plant, params: { scene: 2 } }

  member-reset:
    <<: *member
    send: { <<: *member-send, when: { body.scene: 4 } }
    verify:
      - { <<: *verify, route: PUT /app-api/member/user/reset-password }
      - { <<: *check, when: { body.scene: 4 } }
    block: PUT /app-api/member/user/update-password
    handoff:
      <<: *plant
      params: { scene: 4 }
      lookup: SELECT 1 FROM member_user WHERE mobile = :target AND deleted = 0

  admin-login:
    <<: *member
    send: &admin-send { route: POST /admin-api/system/auth/send-sms-code, target: body.mobile, when: { body.scene: 21 } }
    verify: { <<: *verify, route: POST /admin-api/system/auth/sms-login }
    handoff: &plant-for-admin
      <<: *plant
      params: { scene: 21 }
      lookup: SELECT 1 FROM system_users WHERE mobile = :target AND deleted = 0

  admin-reset:
    <<: *member
    send: { <<: *admin-send, when: { body.scene: 23 } }
    verify: { <<: *verify, route: POST /admin-api/system/auth/reset-password }
    handoff: { <<: *plant-for-admin, params: { scene: 23 } }
