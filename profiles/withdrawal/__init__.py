"""Taking words back out of everything that was derived from them."""
