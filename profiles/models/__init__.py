from profiles.models.events import EventBlob, UserEvent
from profiles.models.index import IndexEntry, Vote
from profiles.models.memories import Kind, Memory, MemoryType, MemoryVersion, Source, State

__all__ = [
    "EventBlob",
    "IndexEntry",
    "Kind",
    "Memory",
    "MemoryType",
    "MemoryVersion",
    "Source",
    "State",
    "UserEvent",
    "Vote",
]
