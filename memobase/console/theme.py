"""Unfold's settings. `settings.py` imports this, so it imports no model."""

from typing import Any

from django.templatetags.static import static

_SHADES = (50, 100, 200, 300, 400, 500, 600, 700, 800, 900, 950)
_LIGHTNESS = (97, 94, 89, 81, 71, 61, 52, 45, 39, 33, 25)
_CHROMA = (0.015, 0.03, 0.055, 0.1, 0.15, 0.19, 0.21, 0.19, 0.16, 0.12, 0.08)

UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "Memobase",
    "SITE_HEADER": "Memobase",
    "SITE_SYMBOL": "layers",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": lambda _: static("console/icon.svg")}],
    "SHOW_HISTORY": False,
    "BORDER_RADIUS": "8px",
    "COLORS": {
        "primary": {
            str(shade): f"oklch({lightness}% {chroma} 272)"
            for shade, lightness, chroma in zip(_SHADES, _LIGHTNESS, _CHROMA, strict=True)
        }
    },
    "STYLES": [lambda _: static("console/base.css"), lambda _: static("console/pages.css")],
    "SCRIPTS": [lambda _: static("console/console.js"), lambda _: static("console/charts.js")],
    "SIDEBAR": {"show_search": True, "command_search": True, "navigation": "memobase.console.site.navigation"},
    "LOGIN": {"form": "memobase.console.signin.ThrottledSignIn"},
}
