# yaml-language-server: $schema=../schema.json
# better-auth 1.7.30 with the phoneNumber and emailOTP plugins, under /api/auth.
# Tested against the real app, on PostgreSQL and MariaDB. For MySQL or MariaDB, drop the double quotes from the SQL.
#
# The app must keep `verification` in its database, in plain text (the default). Codes that it sends by itself, as
# with sendVerificationOnSignUp, are refused: the user asks anew. Every flow here sends messages, so remove those that
# you do not use, and move their &anchors to the next flow.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:3000}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-US}", appFormat: as-typed }

providers:
  sms: { type: webhook, url: "${SMS_URL:-http://127.0.0.1:4000/sms}" } # Or twilio, aliyun, tencent and others.
  mail: { type: smtp, url: "${SMTP_URL:-smtp://127.0.0.1:25}", from: "${MAIL_FROM:-codes@example.com}" }

flows:
  phone: &phone
    providers: [sms]
    send: { route: POST /api/auth/phone-number/send-otp, target: body.phoneNumber }
    verify: { route: POST /api/auth/phone-number/verify, target: body.phoneNumber, code: body.code }
    # Password login by phone. It sends codes if requireVerification is on; if that is off, you may unblock it.
    block: POST /api/auth/sign-in/phone-number
    handoff: &plant
      type: sql
      url: ${APP_DATABASE_URL:-postgres://app@127.0.0.1:5432/app}
      plant: >-
        INSERT INTO verification (id, identifier, value, "expiresAt", "createdAt", "updatedAt")
        VALUES (:uuid, :identifier, :value, now() + INTERVAL '10' SECOND, now(), now())
      # The app writes the row anew when it only checks a code, so the id is no way to find it.
      remove: DELETE FROM verification WHERE identifier = :identifier AND value LIKE :anyAttempts
      code: { length: 32 }
      params: &params
        identifier: phone-number-otp-{target} # In 1.7.1 it is "{target}".
        value: "{code}:0"
        anyAttempts: "{code}:%"
    verdict:
      accepted: { status: 200 }
      wrongCode: { body.code: [INVALID_OTP, OTP_NOT_FOUND, OTP_EXPIRED] }
    replies: &replies
      sent: { status: 200, body: { message: code sent } }
      code_invalid: { body: { code: INVALID_OTP, message: Invalid OTP } }
      refused: { body: { code: "{reason|upper}", message: "{message}" } }

  phone-reset:
    <<: *phone
    send: { route: POST /api/auth/phone-number/request-password-reset, target: body.phoneNumber }
    verify: { route: POST /api/auth/phone-number/reset-password, target: body.phoneNumber, code: body.otp }
    handoff:
      <<: *plant
      params: { <<: *params, identifier: "phone-number-reset-{target}" }
      lookup: SELECT 1 FROM "user" WHERE "phoneNumber" = :target
    replies: { <<: *replies, sent: { status: 200, body: { status: true } } }

  email: &email
    <<: *phone
    channel: email
    providers: [mail]
    send: &send { route: POST /api/auth/email-otp/send-verification-otp, target: body.email, when: { body.type: sign-in } }
    verify:
      - &verify { route: POST /api/auth/sign-in/email-otp, target: body.email, code: body.otp }
      - &check { <<: *verify, route: POST /api/auth/email-otp/check-verification-otp, consume: false, when: { body.type: sign-in } }
    block: [POST /api/auth/email-otp/request-email-change, POST /api/auth/email-otp/change-email]
    handoff: { <<: *plant, params: { <<: *params, identifier: "sign-in-otp-{address}" } }
    replies: { <<: *replies, sent: { status: 200, body: { success: true } } }

  email-verification:
    <<: *email
    send: { <<: *send, when: { body.type: email-verification } }
    verify:
      - { <<: *verify, route: POST /api/auth/email-otp/verify-email }
      - { <<: *check, when: { body.type: email-verification } }
    handoff: &plant-for-account
      <<: *plant
      params: { <<: *params, identifier: "email-verification-otp-{address}" }
      lookup: SELECT 1 FROM "user" WHERE email = :address

  email-reset:
    <<: *email
    send:
      - { route: POST /api/auth/email-otp/request-password-reset, target: body.email }
      - { route: POST /api/auth/forget-password/email-otp, target: body.email }
      - { <<: *send, when: { body.type: forget-password } }
    verify:
      - { <<: *verify, route: POST /api/auth/email-otp/reset-password }
      - { <<: *check, when: { body.type: forget-password } }
    handoff: { <<: *plant-for-account, params: { <<: *params, identifier: "forget-password-otp-{address}" } }
