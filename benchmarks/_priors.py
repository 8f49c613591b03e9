"""Keep an atlas out of TUMERIC's priors, so that it can serve as the truth."""

import sys
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))
from fit_gene_priors import ATLASES, fit_priors


def priors_without(atlas):
    """Return a context in which the priors have not seen this atlas, given by its name or its first word."""
    table = fit_priors(next((organ for organ, name in ATLASES.items() if atlas and name.startswith(atlas)), ""))
    return mock.patch("unbulk._tumeric.adapter.atlas_table", lambda: table)
