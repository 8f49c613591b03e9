"""Gene programmes within a part, niches of parts and programmes, and their transfer between objects."""
