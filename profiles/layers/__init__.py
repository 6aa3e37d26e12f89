"""L2 and L3: scenes and the persona, and the tidying of the profile beneath them."""
