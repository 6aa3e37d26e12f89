"""The id that an imported row has here: its own, unless another user's row has that already."""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID, uuid5

from django.db.models import Model

from memobase.models import EndUser


@dataclass(frozen=True)
class Identities:
    """Nothing is remembered, so an import of any size, or a repeated one, finds each id by asking the database."""

    ours: dict[UUID, UUID]
    # The ids that the user does not have yet, and what each is to be stored as.
    free: dict[UUID, UUID]


def identify(user: EndUser, model: type[Model], ids: Iterable[UUID]) -> Identities:
    aliases = {own: uuid5(own, str(user.pk)) for own in ids}
    owners = dict(model._base_manager.filter(pk__in=[*aliases, *aliases.values()]).values_list("pk", "user"))
    found = Identities({}, {})
    for own, alias in aliases.items():
        if stored := next((each for each in (own, alias) if owners.get(each) == user.pk), None):
            found.ours[own] = stored
        else:
            found.free[own] = alias if own in owners else own
    return found
