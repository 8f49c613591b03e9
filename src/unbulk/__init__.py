"""Take bulk tumour RNA-seq apart into cell types, and score the crosstalk between them."""

from importlib.metadata import version

from unbulk import datasets, get, pl, pp, tl
from unbulk._core.settings import settings

__all__ = ["__version__", "datasets", "get", "pl", "pp", "settings", "tl"]
__version__ = version("unbulk")
