"""Django's settings. What an operator may set is in `conf.py`."""

import os
import secrets
from pathlib import Path
from typing import Any

import dj_database_url

from memobase.conf import config
from memobase.database import embedded
from memobase.logs import logging_config

ROOT = Path(__file__).resolve().parent.parent

# The `memobase` command exports the installation's key. Tools that only import the settings get a throwaway one.
SECRET_KEY = os.environ.get("MEMOBASE_SECRET_KEY") or secrets.token_urlsafe(50)
ALLOWED_HOSTS = ["*"]

INSTALLED_APPS = [
    "memobase.cli",
    "django.contrib.admin",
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
]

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
ASGI_APPLICATION = "memobase.asgi.application"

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

STATIC_URL = "/static/"
# Served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True

_database = dj_database_url.parse(
    config.database_url or embedded.url(config.data_dir), conn_max_age=None, conn_health_checks=True
)
# Django switches prepared statements off. Only `memobase.sql` makes any.
_database["OPTIONS"] = {"connect_timeout": 5, "prepare_threshold": 5, **_database.get("OPTIONS", {})}
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

USE_I18N = False
TIME_ZONE = "UTC"
LOGGING = logging_config()

# Request bodies are limited where they are received, in `memobase.api.bridge`.
DATA_UPLOAD_MAX_MEMORY_SIZE = None

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "UNAUTHENTICATED_USER": None,
    "URL_FORMAT_OVERRIDE": None,
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Memobase",
    "VERSION": "2",
    "OAS_VERSION": "3.1.0",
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

# Each kind has its own threads in every worker process, so that none can hold up another.
JOBS: dict[str, dict[str, Any]] = {
    "flush": {"handler": "buffer.flush_job.flush", "threads": config.llm_concurrency},
    "embed": {"handler": "profiles.recall.embedding.embed_pending", "threads": 1},
}
