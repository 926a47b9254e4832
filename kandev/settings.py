"""Django settings. docs/settings.md describes the environment variables."""

from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from csp.constants import NONE, SELF
from django.http.request import split_domain_port

from kandev import environment
from kandev.environment import setting

PACKAGE = Path(__file__).parent
HOME = environment.create_data_folder()

# Kandev's own

PUBLIC_URL = setting(
    "KANDEV_PUBLIC_URL", environment.origin, "a URL in ASCII with no path or underscore, such as https://kandev.example"
)
HTTPS = bool(PUBLIC_URL and PUBLIC_URL.startswith("https:"))
APP_URL = environment.app_url(PUBLIC_URL)
PUSH_CONTACT = setting("KANDEV_PUSH_CONTACT", environment.email, "an e-mail address such as you@example.org")
TRUSTED_PROXIES = (
    setting("KANDEV_TRUSTED_PROXIES", environment.networks, "addresses such as 127.0.0.1,10.0.0.0/8") or []
)
REDIS_URL = setting(
    "KANDEV_REDIS_URL", environment.url_of("redis", "rediss", "unix"), "a URL such as redis://host:6379"
)
S3_BUCKET = setting("KANDEV_S3_BUCKET", str, "a bucket's name")
QUEUE_MAX_PER_SESSION = setting("KANDEV_QUEUE_MAX_PER_SESSION", environment.count, "a whole number (0 for no limit)")
_max_agents = setting("KANDEV_MAX_AGENTS", environment.count, "a whole number")
MAX_AGENTS = 16 if _max_agents is None else _max_agents
WORKTREES = setting("KANDEV_WORKTREES", environment.folder, "a folder") or (HOME / "worktrees").resolve()
FORGE_POLL_SECONDS = max(environment.seconds_or("KANDEV_FORGE_POLL_SECONDS", 60), 0.5)
MERGE_GAP_SECONDS = environment.seconds_or("KANDEV_MERGE_GAP_SECONDS", 15)
WHISPER_MODEL = setting("KANDEV_WHISPER_MODEL", str, "a model's id or a folder") or "openai/whisper-small"
WHISPER_DEVICE = (
    setting("KANDEV_WHISPER_DEVICE", environment.one_of("auto", "cpu", "cuda"), "auto, cpu or cuda") or "auto"
)
SEGMENTATION_MODEL = (
    setting("KANDEV_SEGMENTATION_MODEL", str, "an ONNX file")
    or "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"
)
VOICE_MODEL = (
    setting("KANDEV_VOICE_MODEL", str, "an ONNX file")
    or "csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
)
AUDIO_KEY = setting("KANDEV_AUDIO_KEY", environment.long_key, "at least 32 characters") or environment.ensure_key(
    HOME / "audio.key"
)
AUDIO_RETENTION_DAYS = setting("KANDEV_AUDIO_RETENTION_DAYS", environment.count, "a whole number (0 to keep audio)")

# Django

SECRET_KEY = setting("KANDEV_SECRET_KEY", environment.long_key, "at least 32 characters") or environment.ensure_key(
    HOME / "secret.key"
)
ROOT_URLCONF = "kandev.urls"
ASGI_APPLICATION = "kandev.asgi.application"
APPEND_SLASH = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "kandev.core",
    "kandev.server",
    "kandev.cli",
    "kandev.workbench",
    "kandev.joins",
    "kandev.accounts",
    "kandev_execution",
    "kandev_git",
    "kandev_tasks",
    "kandev_sessions",
    "kandev_recordings",
    "kandev_minutes",
    "kandev_queue",
    "kandev_network",
    "kandev_worktrees",
    "kandev_files",
    "kandev_reviews",
    "kandev_workflow",
    "kandev_forges",
    "kandev_tools",
    "kandev_runner",
    "kandev_programs",
    "kandev_schedules",
    "kandev_search",
    "kandev_routing",
    "kandev_notifications",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "kandev.workbench.middleware.LanguageMiddleware",
    "kandev.workbench.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "kandev.workbench.middleware.RefusalMiddleware",
    "axes.middleware.AxesMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package; a checkout has them beside it.
        "DIRS": [PACKAGE / "templates", PACKAGE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["kandev.workbench.templatetags.frame"],
        },
    }
]

FORM_RENDERER = "kandev.workbench.form_renderer.FormRenderer"

TIME_ZONE = "UTC"
LANGUAGE_CODE = "en"
LANGUAGES = [
    ("en", "English"),
    ("pt", "Português (Portugal)"),
    ("zh-hans", "中文 (中国大陆)"),
    ("zh-hk", "中文 (香港)"),
    ("zh-hant", "中文 (台灣)"),
]
LOCALE_PATHS = [PACKAGE / "locale"]

# Database and files

DATABASES: dict[str, dict[str, Any]]
if postgresql := setting("KANDEV_DATABASE_URL", environment.postgresql, "a URL such as postgresql://user@host/kandev"):
    postgresql["OPTIONS"] = {
        # No transaction waits on anything outside, so one that does belongs to a frozen process, and holds its locks.
        # The status rules look costly enough to be compiled, which takes far longer than running them.
        "options": "-c idle_in_transaction_session_timeout=10s -c jit=off",
        # Without these, a connection to a machine that has vanished hangs for a quarter of an hour or more.
        "connect_timeout": 10,
        "keepalives_idle": 15,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
        **postgresql.get("OPTIONS", {}),
        # The pool waits twice as long after each failure to connect, until `reconnect_timeout` starts it afresh.
        "pool": {"min_size": 2, "max_size": 20, "timeout": 10, "reconnect_timeout": 5},
    }
    DATABASES = {"default": postgresql | {"CONN_HEALTH_CHECKS": True}}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": HOME / "kandev.sqlite3",
            "OPTIONS": {
                # SQLite has no row locks, so each transaction takes the write lock as it begins.
                "transaction_mode": "IMMEDIATE",
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
                "timeout": 30,
            },
        }
    }

if REDIS_URL:
    environment.require_cluster_extra("KANDEV_REDIS_URL", "channels_redis")
    CHANNEL_LAYERS = {
        "wakeups": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"prefix": "kandev", "hosts": [{"address": REDIS_URL, "socket_timeout": 5}]},
        }
    }

STORAGES: dict[str, dict[str, Any]] = {
    "default": {"BACKEND": "kandev.core.storage.WholeFiles"},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
if S3_BUCKET:
    STORAGES["default"] = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {"bucket_name": S3_BUCKET, **environment.s3_options()},
    }
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler", "kandev.core.storage.WholeUploads"]

MEDIA_ROOT = HOME / "files"
STATIC_URL = "/static/"
# xterm.js. Its package is installed for these files alone, and never imported.
_xterm = find_spec("trame_xterm")
STATICFILES_DIRS = [("xterm", Path(_xterm.origin).parent / "module/serve")] if _xterm and _xterm.origin else []

# Access

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "/"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AXES_CLIENT_IP_CALLABLE = "kandev.server.sign_in_limits.client_address"
AXES_FAILURE_LIMIT = "kandev.server.sign_in_limits.failure_limit"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "workbench/locked_out.html"
AXES_RESET_ON_SUCCESS = True
AXES_VERBOSE = False

SILENCED_SYSTEM_CHECKS = [
    "axes.W006",  # `failure_limit` throttles by address alone, where that is safe
    "security.W005",  # HSTS for subdomains, and
    "security.W021",  # its preload list, are for whoever owns the domain to choose
    "security.W008",  # the proxy redirects to HTTPS; agents and health checks use plain HTTP on loopback
]

# Cookies ignore the port, so other Django projects on this host would overwrite the stock names.
SESSION_COOKIE_NAME = "kandev_session"
CSRF_COOKIE_NAME = "kandev_csrf"

LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = [*LOOPBACK_HOSTS]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(split_domain_port(PUBLIC_URL.partition("://")[2])[0])
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL and HTTPS:
    # Kandev speaks no TLS, so a request for the public name has come through the proxy, whatever headers that adds.
    SECURE_PROXY_SSL_HEADER = ("HTTP_HOST", PUBLIC_URL.partition("://")[2])
    SECURE_HSTS_SECONDS = 180 * 24 * 3600
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}

# REST

# Room for the longest prompt with every character escaped, and its references.
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 * 2**20

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "kandev.accounts.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["kandev.core.api.BoundedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "kandev.core.api.handle_exception",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
    "URL_FORMAT_OVERRIDE": None,
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Kandev",
    "VERSION": "1",
    "COMPONENT_SPLIT_REQUEST": True,
    # Choices stay inline. As components they would need names, and each app has a `kind` and a `state` of its own.
    "POSTPROCESSING_HOOKS": [],
    "SCHEMA_PATH_PREFIX": "/api",
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"fields": {"()": "kandev.core.logs.FieldsFormatter"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "fields"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    # A refused request is the caller's business, and its path may hold the set-up secret.
    "loggers": {
        "django.request": {"level": "ERROR"},
        "axes": {"level": "WARNING"},
        "kandev_queue": {"level": "INFO"},
        # The relay says once that Redis is away, where this would print a traceback every second.
        "channels_redis": {"level": "CRITICAL"},
    },
}
