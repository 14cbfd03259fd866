"""A stock Django site with django-allauth or django-otp. Arguments: allauth|otp PORT RELAY_PORT PASSWORD DATABASE_URL"""
import sys
from urllib.parse import urlparse

import django
from django.conf import settings

kind, port, relay_port, relay_password, database_url = sys.argv[1:]
database = urlparse(database_url)
if database.scheme == "mysql":
    import pymysql

    pymysql.install_as_MySQLdb()

FORM = '<form method="post">{% csrf_token %}{{ form }}<input type="submit" name="otp_challenge"></form>'
OWN = {
    "allauth": (["allauth", "allauth.account"], "allauth.account.middleware.AccountMiddleware"),
    "otp": (["django_otp", "django_otp.plugins.otp_email"], "django_otp.middleware.OTPMiddleware"),
}
apps, middleware = OWN[kind]

settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    USE_TZ=True,
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends." + database.scheme.replace("postgres", "postgresql"),
            "NAME": database.path[1:],
            "USER": database.username or "",
            "HOST": database.hostname or "",
            "PORT": database.port or "",
            "OPTIONS": {"timeout": 30, "transaction_mode": "IMMEDIATE", "init_command": "PRAGMA synchronous=OFF"}
            if database.scheme == "sqlite3"
            else {},
        }
    },
    INSTALLED_APPS=["django.contrib." + app for app in ("auth", "contenttypes", "sessions", "messages")] + apps,
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
        middleware,
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {
                "context_processors": ["django.template.context_processors.request"],
                "loaders": [
                    ("django.template.loaders.locmem.Loader", {"registration/login.html": FORM}),
                    "django.template.loaders.app_directories.Loader",
                ],
            },
        }
    ],
    EMAIL_HOST="127.0.0.1",
    EMAIL_PORT=int(relay_port),
    EMAIL_HOST_USER="app",
    EMAIL_HOST_PASSWORD=relay_password,
    OTP_EMAIL_SENDER="site@example.com",
    ACCOUNT_LOGIN_BY_CODE_ENABLED=True,
    ACCOUNT_LOGIN_BY_CODE_SUPPORTS_RESEND=True,
    ACCOUNT_LOGIN_METHODS={"email"},
    ACCOUNT_SIGNUP_FIELDS=["email*", "password1*"],
    ACCOUNT_RATE_LIMITS=False,
)
django.setup()

from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.servers.basehttp import WSGIServer, run
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path

call_command("migrate", verbosity=0)
users = [User.objects.create_user(f"user{n}", f"user{n}@example.com", "right password") for n in range(110)]

if kind == "allauth":
    from allauth.account.models import EmailAddress

    EmailAddress.objects.bulk_create(EmailAddress(user=user, email=user.email, verified=True) for user in users)
    login = path("accounts/", include("allauth.urls"))
else:
    from django_otp.plugins.otp_email.models import EmailDevice
    from django_otp.views import LoginView

    EmailDevice.objects.bulk_create(EmailDevice(id=n + 1, user=user, name="mail") for n, user in enumerate(users))
    login = path("accounts/login/", LoginView.as_view())

urlpatterns = [login, path("whoami", lambda request: HttpResponse(request.user.username))]

WSGIServer.request_queue_size = 256
run("127.0.0.1", int(port), get_wsgi_application(), threading=True)
