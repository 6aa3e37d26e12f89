"""Signing in, with a brake on guessing that all processes share."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Count, Q
from django.utils.crypto import salted_hmac
from django.utils.timezone import now
from unfold.forms import AuthenticationForm

from memobase.console.models import SignInAttempt
from memobase.console.staff import Staff

WINDOW_MINUTES = 15
# The tight limit is on the pair, so that a stranger at one address cannot lock an account's owner out.
LIMITS = {"pair": 5, "address": 30, "name": 50}


class ThrottledSignIn(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        name_hash = salted_hmac("sign-in", self.cleaned_data.get("username", ""), algorithm="sha256").hexdigest()
        address = self.request.META.get("REMOTE_ADDR", "")[:64]
        SignInAttempt.objects.filter(at__lt=now() - timedelta(minutes=WINDOW_MINUTES)).delete()
        # Stored before it is counted, so that attempts sent together see each other.
        attempt = SignInAttempt.objects.create(name_hash=name_hash, address=address)
        by_name, by_address = Q(name_hash=name_hash), Q(address=address)
        groups = {"pair": by_name & by_address, "address": by_address, "name": by_name}
        counts = SignInAttempt.objects.aggregate(**{f"by_{k}": Count("pk", filter=q) for k, q in groups.items()})
        if any(counts[f"by_{group}"] > limit for group, limit in LIMITS.items()):
            attempt.delete()
            raise ValidationError(f"Too many failed sign-ins. Try again in {WINDOW_MINUTES} minutes.")
        cleaned = super().clean()
        if account := self.get_user():
            SignInAttempt.objects.filter(groups["pair"]).delete()
            Staff(account).audit("signed in", detail=f"from {address}")
        return cleaned
