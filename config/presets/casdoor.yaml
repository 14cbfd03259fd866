# yaml-language-server: $schema=../schema.json
# Casdoor at e6b2338f8: login and sign-up by SMS code.
# Tested against a stand-in written from that source, not the real app.
#
# Give the application a "Custom HTTP SMS" provider: method POST, parameter `code`, and the endpoint
#   http://127.0.0.1:2580/?key=<the relay's password>
# Any route that takes a code can test the one that was sent for login. So the other uses are refused: codes by
# e-mail, password reset, a change of number, MFA by SMS, and MFA set-up.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:8000}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.
phone: { defaultRegion: "${PHONE_REGION:-US}", appFormat: national }

providers:
  sms: { type: webhook, url: "${SMS_URL:-http://127.0.0.1:4000/sms}" } # Or twilio, aliyun, tencent and others.

relay:
  http: { listen: "${RELAY_HTTP:-127.0.0.1:2580}", password: "${RELAY_PASSWORD}" }

flows:
  login: &login
    providers: [sms]
    send: &send
      route: POST /api/send-verification-code
      when: { param.type: phone, param.method: login }
      target: { from: param.dest, country: param.countryCode }
      allow: [body.applicationId, body.checkUser, body.captchaType, body.captchaToken, body.clientSecret]
      verdict: &verdict { accepted: { body.status: ok } }
    verify:
      route: POST /api/login
      when: { body.username: &given { present: true }, body.code: *given }
      except:
        - { body.password: *given, body.code: &absent { present: false }, body.mfaType: *absent }
        - { body.username: *absent, body.mfaType: *absent } # Another identity provider, or an open session.
        - { body.mfaType: app, body.code: *absent }
      target: { from: body.username, country: body.countryCode }
      code: body.code
    handoff: { type: relay, via: http, to: body.phoneNumber, text: body.code, pattern: '^(\d{6})$' }
    verdict: *verdict
    replies:
      refused: { status: 200, body: { status: error, msg: "{message}" } }

  signup:
    <<: *login
    send: { <<: *send, when: { param.type: phone, param.method: signup } }
    verify:
      route: POST /api/signup
      when: { body.phoneCode: *given, body.emailCode: *absent }
      except: { body.phoneCode: *absent, body.emailCode: *absent }
      target: { from: body.phone, country: body.countryCode }
      code: body.phoneCode
    block: [POST /api/verify-code, POST /api/reset-email-or-phone, POST /api/mfa/setup/verify]
