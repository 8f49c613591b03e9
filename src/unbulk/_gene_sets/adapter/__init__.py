"""Score and test gene sets on the user's object, and lay the results out."""

from unbulk._gene_sets.adapter.scores import (
    EXPONENT,
    MIN_GENES,
    Scores,
    call_subtypes,
    read_scores,
    read_subtypes,
    score_sets,
    shared_genes,
    write_scores,
)

__all__ = [
    "EXPONENT",
    "MIN_GENES",
    "Scores",
    "call_subtypes",
    "read_scores",
    "read_subtypes",
    "score_sets",
    "shared_genes",
    "write_scores",
]
