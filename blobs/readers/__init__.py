"""Read chat exports and notes as one stream of messages, in bounded memory and without the database."""

from blobs.readers.files import read_messages
from blobs.readers.shapes import FileMessage, UnreadableFile

__all__ = ["FileMessage", "UnreadableFile", "read_messages"]
