"""Read a decomposition for programmes and niches, and lay the results out."""
