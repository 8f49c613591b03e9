"""Settings of the documentation site. The build needs no network but for the tutorials' data."""

import os
import sys
from importlib.metadata import version as installed_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_ext"))
# A progress bar leaves a line for each of its updates in a notebook's output.
os.environ["TQDM_DISABLE"] = "1"
os.environ["PYTHONWARNINGS"] = "ignore:IProgress not found"

project = "unbulk"
author = "The unbulk developers"
copyright = author
release = version = installed_version("unbulk")

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.intersphinx",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinxcontrib.bibtex",
    "sphinxcontrib.katex",
    "matplotlib.sphinxext.plot_directive",
    "example_pictures",
    "notebook_downloads",
]
exclude_patterns = ["_build", "**/.ipynb_checkpoints"]
templates_path = ["_templates"]
default_role = "literal"

bibtex_bibfiles = ["references.bib"]
bibtex_reference_style = "author_year"

# Links to other projects need their inventories, so only builds that are sure to have a network make them.
if os.environ.get("READTHEDOCS") or os.environ.get("GITHUB_ACTIONS"):
    intersphinx_mapping = {
        "anndata": ("https://anndata.readthedocs.io/en/stable/", None),
        "matplotlib": ("https://matplotlib.org/stable/", None),
        "mudata": ("https://mudata.readthedocs.io/stable/", None),
        "numpy": ("https://numpy.org/doc/stable/", None),
        "pandas": ("https://pandas.pydata.org/docs/", None),
        "python": ("https://docs.python.org/3/", None),
        "scanpy": ("https://scanpy.scverse.org/en/stable/", None),
    }

myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3

nb_execution_mode = "force"
nb_execution_in_temp = True
# A failed cell is a warning with its traceback, which --fail-on-warning makes an error.
nb_execution_show_tb = True
nb_execution_timeout = 300
nb_merge_streams = True

autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_google_docstring = False
# Most Returns sections are prose and a list of slots, not a type.
napoleon_custom_sections = ["Returns"]

plot_formats = [("png", 110)]
plot_html_show_formats = False
plot_html_show_source_link = False
plot_apply_rcparams = True
plot_rcparams = {"savefig.bbox": "tight"}

html_theme = "sphinx_book_theme"
html_title = "unbulk"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_theme_options = {"home_page_in_toc": True, "navbar_persistent": []}
