"""One HTML page of all that an object holds."""

from __future__ import annotations

import sys
from base64 import b64encode
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from unbulk._core.docstrings import shared_parameters
from unbulk._core.inputs import modality
from unbulk._core.provenance import is_result
from unbulk.pl._report._checks import doubts, what_was_read
from unbulk.pl._report._methods import citations, describe
from unbulk.pl._report._sections import sections

if TYPE_CHECKING:
    from os import PathLike

    from unbulk._core.inputs import Data

_PACKAGES = ("unbulk", "anndata", "numpy", "scipy", "pandas", "numba", "statsmodels", "matplotlib")


@shared_parameters
def report(data: Data, path: str | PathLike[str], *, title: str = "Bulk samples", mod: str | None = None) -> None:
    """Write all of an object's results as one HTML file, which needs no network and no other file.

    The page opens with what was read and what to distrust. Each result follows with its figure, how to read it, and
    sortable tables; methods, versions and citations close it. A result that is out of date is named and left out.
    The page shows the samples' names, and no clinical values but the groups that were compared. See :doc:`/command`.

    Parameters
    ----------
    data
        Samples or spots, after any `tl` functions.
    path
        The file to write. One that exists is replaced.
    title
        The page's heading.
    {mod}

    Examples
    --------
    >>> import tempfile
    >>> import unbulk as ub
    >>> bulk, cells = ub.datasets.simulated_tumours()
    >>> ub.tl.tumeric(bulk, "dna_purity")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ub.pl.report(bulk, f"{folder}/report.html", title="Simulated tumours")
    """
    adata, path = modality(data, mod), Path(path).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"`path` must name a file in a folder that exists, such as 'report.html', not {str(path)!r}.")
    results = {key: entry for key, entry in adata.uns.items() if is_result(entry)}
    shown = sections(data, results, mod)
    current = {section.key: results[section.key] for section in shown if not section.refusal}
    template, script = (files(__name__).joinpath(name).read_text("utf-8") for name in ("page.html", "tables.js"))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string(template).render(
        title=title,
        facts=what_was_read(adata, current),
        doubts=[*doubts(adata, current), *(f"{one.title} is left out. {one.refusal}" for one in shown if one.refusal)],
        sections=[section for section in shown if not section.refusal],
        methods={key: describe(entry) for key, entry in current.items()},
        versions={name: version(name) for name in _PACKAGES} | {"Python": sys.version.split()[0]},
        citations=citations(adata, current),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    path.write_text(page, encoding="utf-8")
