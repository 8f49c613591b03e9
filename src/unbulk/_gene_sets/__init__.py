"""Gene sets: scores of single samples, subtypes and enrichment."""
