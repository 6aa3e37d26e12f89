"""The buffer's chore of upkeep."""

from buffer import flushing
from buffer.models import BufferZone, Status
from memobase.upkeep import Chore, Wake

CHORES: list[Chore] = [
    Wake(
        "Flushes resumed", flushing.JOB, lambda: BufferZone.objects.filter(status__in=[Status.IDLE, Status.PROCESSING])
    )
]
