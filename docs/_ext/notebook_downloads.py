"""Offer each tutorial as a Jupyter notebook, in Markdown that Jupyter can show."""

import os
import re
from pathlib import Path

import nbformat
from myst_nb.core.read import read_myst_markdown_notebook


def plain_markdown(text):
    """Rewrite the MyST that tutorials use: links to functions and pages, and admonitions."""
    text = re.sub(r"\{func\}`~unbulk\.(.+?)`", r"`ub.\1`", text)
    text = re.sub(r"\{doc\}`([^`<]+?)\s*<[^`]+>`", r"\1", text)
    return re.sub(
        r":::\{(\w+)\}\n(.*?)\n:::", lambda found: f"**{found[1].title()}.** {found[2]}", text, flags=re.DOTALL
    )


def add_download(app, name, source):
    """Write a tutorial's notebook, and link to it under the page's title."""
    if not source[0].startswith("---\nfile_format: mystnb"):
        return
    notebook = read_myst_markdown_notebook(plain_markdown(source[0]))
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec | {"language": "python"}}
    path = Path(app.doctreedir, f"{Path(name).name}.ipynb")
    nbformat.write(notebook, path)
    link = f"{{download}}`Download this tutorial as a notebook </{Path(os.path.relpath(path, app.srcdir)).as_posix()}>`"
    source[0] = re.sub(r"^# .*\n", lambda title: f"{title[0]}\n{link}\n", source[0], count=1, flags=re.MULTILINE)


def setup(app):
    """Register the hook."""
    app.connect("source-read", add_download)
    return {"parallel_read_safe": True}
