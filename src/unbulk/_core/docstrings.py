"""Describe once the parameters that many public functions share."""

from collections.abc import Callable

# Where one name has several meanings, the words after its colon tell them apart.
_PARAMETERS = {
    "ax": "The axes to draw on.",
    "confidence": "The confidence level of the intervals.",
    "copy": "Return a changed copy, and leave the input as it is.",
    "covariates": "`obs` columns to adjust for: numbers or labels.",
    "gene_sets": "A GMT file, a dict of lists, or a table of `source` and `target`. Genes may have any kind of id.",
    "groupby: design": "What to test: an `obs` column of groups; a numeric column, or a part's share, for the change "
    'for each SD of it; or a formula such as ``"~ site + phase * subtype"``, whose last term is tested. Samples that '
    "lack a value, or shares, are left out.",
    "key": "The result's key; needed only if there are several.",
    "key: fit": "The decomposition's key; needed only if there are several.",
    "key_added": "The key to store the result under.",
    "layer": "The layer of expression, if not `X`.",
    "layer: fit": "The layer that holds the bulk. By default the one that was decomposed.",
    "mod": "The modality of a MuData, or the table of a SpatialData.",
    "n_jobs": "The number of threads; all cores by default. The result does not depend on it.",
    "patient_key: design": "The `obs` column that marks paired or repeated samples. By default a column such as "
    "`patient`, or TCGA barcodes. False takes all samples to be independent.",
    "reference: design": "The group that each other group is compared with; by default the first. It makes a numeric "
    "column one of groups. For a formula, a dict may give one for each column.",
    "rng": "A seed or a generator.",
    "unit": 'The input\'s unit, such as ``"counts"`` or ``"tpm"``, where it cannot be told from the values.',
}


def shared_parameters[F: Callable[..., object]](function: F) -> F:
    """Replace a docstring's lines such as ``{mod}`` or ``{key: fit}`` with that parameter's name and description."""
    lines = []
    for line in (function.__doc__ or "").split("\n"):
        indent, _, name = line.removesuffix("}").partition("{")
        is_shared = name in _PARAMETERS and not indent.strip()
        lines += [indent + name.partition(":")[0], f"{indent}    {_PARAMETERS[name]}"] if is_shared else [line]
    function.__doc__ = "\n".join(lines)
    return function
