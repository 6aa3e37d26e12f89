"""The chores of upkeep that concern memories and the index. `memobase.upkeep` runs them."""
