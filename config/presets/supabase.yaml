# yaml-language-server: $schema=../schema.json
# Supabase Auth at bc32168e: sign-in by SMS or e-mailed code. The sidecar goes between the gateway and Auth.
# Tested against a stand-in written from that source, not the real app.
#
# In Auth's settings, enable the send-SMS hook and point mail at the relay:
#   GOTRUE_HOOK_SEND_SMS_URI=http://127.0.0.1:2580/?key=<the relay's password>
#   GOTRUE_SMTP_HOST=127.0.0.1 GOTRUE_SMTP_PORT=2525 GOTRUE_SMTP_USER=auth GOTRUE_SMTP_PASS=<the relay's password>
# The magic-link and confirmation templates must show {{ .Token }}. A link's token is a hash of the address and the
# code, so a link would let anyone guess codes: links are refused, and with them recovery and invitation by mail.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:9999}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-US}", appFormat: e164 }

providers:
  sms: { type: webhook, url: "${SMS_URL:-http://127.0.0.1:4000/sms}" } # Or twilio, aliyun, tencent and others.
  mail: { type: smtp, url: "${SMTP_URL:-smtp://127.0.0.1:25}", from: "${MAIL_FROM:-codes@example.com}" }

relay:
  http: { listen: "${RELAY_HTTP:-127.0.0.1:2580}", password: "${RELAY_PASSWORD}" }
  smtp: { listen: "${RELAY_SMTP:-127.0.0.1:2525}", password: "${RELAY_PASSWORD}", passThrough: mail }

flows:
  phone: &phone
    providers: [sms]
    send:
      route: POST /otp
      when: { body.phone: { present: true } }
      target: body.phone
      allow: [body.channel, body.create_user, body.data, body.gotrue_meta_security]
    verify: &verify
      route: POST /verify
      when: { body.type: sms }
      target: body.phone
      code: body.token
      allow: [body.options, body.gotrue_meta_security, query.redirect_to]
    handoff: { type: relay, via: http, to: body.user.phone, text: body.sms.otp, pattern: '^(\d{6,10})$' }
    verdict:
      accepted: { status: 200 }
      wrongCode: { status: 403 }
    replies:
      code_invalid: { status: 403, body: { code: 403, error_code: otp_expired, msg: "{message}" } }
      refused: { body: { code: "{status}", error_code: "{reason}", msg: "{message}" } }

  email:
    <<: *phone
    channel: email
    providers: [mail]
    send:
      route: POST /otp
      when: { body.email: { present: true } }
      target: body.email
      allow: [body.create_user, body.data, body.gotrue_meta_security, body.code_challenge, body.code_challenge_method, query.redirect_to]
    verify: { <<: *verify, when: { body.type: [email, magiclink, signup] }, target: body.email }
    block: [GET /verify, POST /magiclink, POST /recover, POST /resend, GET /reauthenticate]
    handoff: { type: relay, via: smtp, pattern: '(?:^|[\s>])(\d{6,10})(?:$|[\s<.])' }
