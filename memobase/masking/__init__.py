"""Replace credentials, card numbers, national IDs and phone numbers with labels such as `[card]`."""

from memobase.masking.parts import mask_across
from memobase.masking.structured import mask_json
from memobase.masking.text import KINDS, kinds_in, mask

__all__ = ["KINDS", "kinds_in", "mask", "mask_across", "mask_json"]
