"""Turn a formula in R's notation into columns, through formulaic."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from unbulk._core.inputs import preview

if TYPE_CHECKING:
    from collections.abc import Collection


def is_formula(text: object, names: Collection[str]) -> bool:
    """Tell a formula from the name of a column."""
    return isinstance(text, str) and text not in names and any(sign in text for sign in "~+*:(")


def formula_variables(formula: str) -> list[str]:
    """List the names that a formula uses."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"Cannot read the formula {formula!r}. Put names that have spaces in `backticks`.") from error
    if not isinstance(parsed, SimpleFormula) or len(parsed) < 2 or parsed[0] != "1":
        raise ValueError(f"A formula needs an intercept, a term and no left side, as in '~ a * b', unlike {formula!r}.")
    return sorted(map(str, parsed.required_variables))


def formula_terms(formula: str, table: pd.DataFrame, reference: object) -> dict[str, pd.DataFrame]:
    """Return each term's columns, interactions last. `reference` is a label, or one for each of several columns."""
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    labelled = [name for name in table if isinstance(table[name].dtype, pd.CategoricalDtype)]
    if not isinstance(reference, Mapping):
        holders = [name for name in labelled if str(reference) in table[name].cat.categories]
        if reference is not None and len(holders) != 1:
            raise ValueError(
                f"{len(holders)} of the formula's columns have the label {reference!r}. "
                f"Pass `reference` as a dict, with a label for any of {preview(labelled)}."
            )
        reference = {} if reference is None else {holders[0]: reference}
    table = table.copy()
    for name, label in reference.items():
        labels = list(table[name].cat.categories) if name in labelled else []
        if str(label) not in labels:
            raise KeyError(f"Unknown reference {label!r} of {name!r}, whose labels are: {preview(labels)}.")
        table[name] = table[name].cat.reorder_categories(sorted(labels, key=str(label).__ne__))
    try:
        with np.errstate(all="ignore"):
            matrix = model_matrix(formula, table, context={}, na_action="ignore")
    except FormulaicError as error:
        raise ValueError(f"Cannot evaluate the formula {formula!r}: {error}") from error
    columns = pd.DataFrame(matrix.to_numpy(float), columns=[name.replace("[T.", "[") for name in matrix.columns])
    if len(broken := columns.columns[~np.isfinite(columns).all()]):
        raise ValueError(f"{preview(broken)} is not finite in every sample. For a log of zeros, add a constant first.")
    return {str(term): columns.iloc[:, span] for term, span in list(matrix.model_spec.term_slices.items())[1:]}
