"""Django's settings. What an operator may set is in `conf.py`."""

import os
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from memobase.conf import config
from memobase.console import theme
from memobase.database import embedded
from memobase.logs import logging_config

ROOT = Path(__file__).resolve().parent.parent

# The `memobase` command exports the installation's key. Tools that only import the settings get a throwaway one.
SECRET_KEY = os.environ.get("MEMOBASE_SECRET_KEY") or secrets.token_urlsafe(50)

_public = urlsplit(config.public_url or "")
_names = [*config.allowed_hosts, *filter(None, [_public.hostname])]
_bound_to = os.environ.get("MEMOBASE_BIND_HOST", "localhost")
_is_loopback = _bound_to in ("localhost", "::1") or _bound_to.startswith("127.")
# A server opened to the network with no name given is called by addresses that we cannot know.
ALLOWED_HOSTS = [".localhost", "127.0.0.1", "[::1]", _bound_to, *_names] if _names or _is_loopback else ["*"]
CSRF_TRUSTED_ORIGINS = [config.public_url] if config.public_url else []

if _public.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = _public.netloc
    # Only pages are redirected. An API request has sent its key by then, and may come from inside the network.
    SECURE_REDIRECT_EXEMPT = ["^(?!admin/|docs$|$)"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS for subdomains, and preloading, would bind the operator's other sites.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

INSTALLED_APPS = [
    "memobase.cli",
    "unfold.apps.BasicAppConfig",
    "unfold.contrib.filters",
    # The console registers its own tables, so that no library's admin escapes its roles.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_q",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "memobase",
    "blobs",
    "profiles",
    "buffer",
    "sync",
    "memobase.console",
]

# For pages and static files. The API has no cookies or forms, and skips them.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

ROOT_URLCONF = "memobase.urls"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ROOT / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

UNFOLD = theme.UNFOLD
LOGIN_REDIRECT_URL = "/admin/"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

STATIC_URL = "/static/"
# Served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True

_database = dj_database_url.parse(config.database_url or embedded.url(config.data_dir), conn_max_age=None)
# Django switches prepared statements off. Only `memobase.sql` makes any.
_database["OPTIONS"] = {"connect_timeout": 5, "prepare_threshold": 5, **_database.get("OPTIONS", {})}
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

USE_I18N = False
TIME_ZONE = "UTC"
LOGGING = logging_config()

# Request bodies are limited where they are received, in `memobase.api.bridge`.
DATA_UPLOAD_MAX_MEMORY_SIZE = None

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_SCHEMA_CLASS": "memobase.api.openapi.RouteSchema",
    "UNAUTHENTICATED_USER": None,
    "URL_FORMAT_OVERRIDE": None,
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Memobase",
    "VERSION": "2",
    "OAS_VERSION": "3.1.0",
    "TAGS": [{"name": "v2"}, {"name": "v1"}],
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    # Swagger UI would otherwise send the document's address to an online validator.
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "APPEND_COMPONENTS": {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
    "SECURITY": [{"bearer": []}],
}

Q_CLUSTER = {
    "name": "memobase",
    "broker_class": "memobase.worker.Broker",
    "orm": "default",
    "poll": 0.1,
    # Tasks only start threads, so they are brief. Recycling a process would end those threads.
    "timeout": 60,
    "retry": 120,
    "recycle": -1,
    "max_attempts": 1,
    "catch_up": False,
    "log_level": "WARNING",
}

_layer_threads = max(config.llm_concurrency // 4, 1)
# Each kind has its own threads in every worker process, so that none can hold up another.
JOBS: dict[str, dict[str, Any]] = {
    "flush": {"handler": "buffer.flush_job.flush", "threads": config.llm_concurrency},
    "webhook": {"handler": "sync.webhook_job.send_changes", "threads": 8},
    "rebuild": {"handler": "profiles.withdrawal.rebuilding.rebuild", "threads": 2},
    "scenes": {"handler": "profiles.layers.scenes.update_scenes", "threads": _layer_threads},
    "persona": {"handler": "profiles.layers.persona.update_persona", "threads": _layer_threads},
    "tidy": {"handler": "profiles.layers.tidying.tidy_profile", "threads": _layer_threads},
    "upkeep": {"handler": "memobase.upkeep.run_job", "threads": 1},
    "embed": {"handler": "profiles.recall.embedding.embed_pending", "threads": 1},
    "reembed": {"handler": "profiles.recall.embedding.requeue_outdated", "threads": 1, "at_start": True},
}

# The chores of upkeep, in order.
UPKEEP = [
    "profiles.upkeep.expiry.CHORES",
    "profiles.upkeep.mending.CHORES",
    "buffer.upkeep.CHORES",
    "sync.upkeep.CHORES",
    "memobase.pruning.CHORES",
]
