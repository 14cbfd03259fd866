# yaml-language-server: $schema=../schema.json
# django-otp 1.1.3: an e-mail device as the second factor, on its LoginView at /accounts/login/ and on OTPAdminSite.
# Tested against the real app's LoginView, on PostgreSQL and MariaDB.
#
# In the app's settings, point mail at the relay:
#   EMAIL_HOST = "127.0.0.1"; EMAIL_PORT = 2525; EMAIL_HOST_USER = "app"; EMAIL_HOST_PASSWORD = <the relay's password>
# Each user has one e-mail device. The form tries a token on every device, so all tokens are guarded, and TOTP and
# static devices cannot log in. Add each other page that has an OTP form.

listen: ${LISTEN:-0.0.0.0:8080}
upstream: ${APP_URL:-http://127.0.0.1:8000}
trustedProxies: [] # Behind an ingress, list its addresses, or all clients share its IP limit.
budget: { max: 1000, per: 1d }
admin: { listen: "${ADMIN_LISTEN:-127.0.0.1:9090}", token: "${ADMIN_TOKEN}" }
secrets: { index: "${OTP_INDEX_KEY}", code: "${OTP_CODE_KEY}" }
# store: { redis: "redis://127.0.0.1:6380" } # Needed for more than one replica.

providers:
  mail: { type: smtp, url: "${SMTP_URL:-smtp://127.0.0.1:25}", from: "${MAIL_FROM:-codes@example.com}" }

relay:
  smtp: { listen: "${RELAY_SMTP:-127.0.0.1:2525}", password: "${RELAY_PASSWORD}", passThrough: mail }

flows:
  login:
    channel: email
    providers: [mail]
    send:
      - &send
        route: POST /accounts/login/
        when: { body.otp_challenge: { present: true } }
        # The first step, with a password alone, lists the user's devices.
        except: &password-only
          - { body.otp_challenge: { present: false }, body.otp_token: "" }
          - { body.otp_challenge: { present: false }, body.otp_token: { present: false } }
        target: &target
          from: body.username
          url: ${APP_DATABASE_URL:-postgres://app@127.0.0.1:5432/app}
          lookup: >-
            SELECT COALESCE(NULLIF(d.email, ''), u.email)
            FROM otp_email_emaildevice d JOIN auth_user u ON u.id = d.user_id
            WHERE u.username = :value AND d.confirmed
        allow: [body.csrfmiddlewaretoken, body.password, body.otp_device, body.otp_token, param.next]
        verdict: { accepted: { body: { contains: sent by email } } }
      - { <<: *send, route: POST /admin/login/ }
    verify:
      - &verify
        route: POST /accounts/login/
        when: { body.otp_challenge: { present: false }, body.otp_token: { present: true } }
        except: *password-only
        target: *target
        code: body.otp_token
        onWrongCode: decoy
      - { <<: *verify, route: POST /admin/login/ }
    handoff: { type: relay, via: smtp, pattern: '^(\d{6})\s*$' } # The default mail is the code alone.
    verdict: { accepted: { status: 302 } }
    replies:
      refused: { body: '<!doctype html><title>Sign in</title><p>{message}</p><p><a href="">Back</a></p>' }
