"""How long an answer stays right if no change is logged, for clients that cache."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta

from django.utils.timezone import now

from memobase import sql
from memobase.models import EndUser
from profiles.recall.schemas import ContextItem, Result
from profiles.recall.search import zone_of

# A vector that arrives changes the ranking, and is not announced.
AWAITING_VECTORS = timedelta(seconds=1)

_ends = sql.Lookup("""
    SELECT (SELECT min(expires_at) FROM profiles_memory WHERE id = ANY(%b::uuid[]) AND expires_at > %s),
        EXISTS (SELECT FROM profiles_indexentry WHERE user_id = %s AND embedder = '')
""")


def max_age(user: EndUser, items: Iterable[Result | ContextItem], *, asked_at: datetime, timezone: str | None) -> float:
    """Seconds until an item expires, or midnight changes what "yesterday" means."""
    memory_ids = [item.id for item in items if item.layer != "message"]
    [(first_expiry, awaits_vectors)] = _ends(memory_ids, asked_at, user.pk)
    zone = zone_of(user, timezone)
    midnight = datetime.combine(asked_at.astimezone(zone).date() + timedelta(days=1), time(), zone)
    ends = [midnight, first_expiry, asked_at + AWAITING_VECTORS if awaits_vectors else None]
    return max((min(filter(None, ends)) - now()).total_seconds(), 0)
