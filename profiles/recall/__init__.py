"""Finding what was said and learnt: the index, ranking and context."""
