import json
from datetime import datetime
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.timezone import now

from memobase.console.health import seconds_since, span
from memobase.console.sample import is_sample
from memobase.console.staff import Rights
from memobase.credentials import LAST_USE_STEP
from memobase.models import Credential
from profiles.models import Memory, State

register = template.Library()
register.filter(span)
register.filter(is_sample)

TONES = {
    "good": ("done", "active", "in use", "delivered", "ok", "enabled"),
    "busy": ("processing", "pending", "sample"),
    "warn": ("archived", "expired", "private", "note", "paused", "dropped"),
    "bad": ("failed", "suspended", "revoked", "FAIL"),
}


@register.simple_tag
def icon(name: str) -> str:
    return format_html('<span class="material-symbols-outlined" aria-hidden="true">{}</span>', name)


@register.filter
def badge(state: str) -> str:
    tone = next((tone for tone, states in TONES.items() if state in states), "plain")
    return format_html('<span class="badge {}">{}</span>', tone, state.lower())


@register.filter
def ago(moment: datetime | None) -> str:
    if not moment:
        return "never"
    seconds = seconds_since(moment)
    words = "just now" if abs(seconds) < 5 else f"{span(seconds)} ago" if seconds > 0 else f"in {span(-seconds)}"
    exact = f"{moment:%Y-%m-%d %H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, words)


@register.filter
def number(value: int) -> str:
    return f"{'≈ ' if getattr(value, 'is_estimate', False) else ''}{value:,}"


@register.filter
def shown(value: Any, rights: Rights) -> Any:
    return rights.shown(value)


@register.filter
def words(memory: Any, rights: Rights) -> str:
    return rights.words_of(memory)


@register.filter
def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=int)


@register.filter
def readable(value: Any) -> Any:
    """JSON, even inside a string, indented. Anything else as it is."""
    try:
        data = json.loads(value) if isinstance(value, str) else value
        return json.dumps(data, ensure_ascii=False, indent=2) if isinstance(data, dict | list) else value
    except (ValueError, RecursionError):
        return value


@register.filter
def spaced(name: str) -> str:
    return name.replace("_", " ")


@register.filter
def lapse(memory: Memory) -> str:
    """Why it is no longer current, if it is not."""
    if memory.state == State.ARCHIVED:
        return "archived"
    return "expired" if memory.has_expired else ""


@register.filter
def standing(credential: Credential) -> str:
    if credential.revoked_at:
        return "revoked"
    if credential.expires_at and credential.expires_at <= now():
        return "expired"
    is_in_use = credential.last_used_at and now() - credential.last_used_at < 2 * LAST_USE_STEP
    return "in use" if is_in_use else "valid"


@register.filter
def cut_at(text: str, length: int) -> str:
    """Django's `truncatechars` looks at every character, which is slow on long texts."""
    return text if len(text) <= length else f"{text[:length]}… ({len(text) - length:,} more characters)"


@register.filter
def titled(narrative: str) -> str:
    """A scene is written as a short title, a colon and its story."""
    title, _, story = narrative.partition(": ")
    return format_html("<strong>{}</strong>\n{}", title, story) if story and len(title) < 80 else narrative
