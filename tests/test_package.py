"""The package's conventions."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import unbulk as ub

SOURCE = Path(ub.__file__).parent
PROJECT = Path(__file__).parents[1]
PUBLIC = ("pp", "tl", "get", "pl", "datasets")
PRIVATE = [path.name for path in SOURCE.glob("_[a-z]*") if (path / "__init__.py").exists()]
MAY_IMPORT = {"pl": {"get"}, "datasets": {"pp"}, "__init__": set(PUBLIC), "__main__": set(PUBLIC)}
FUNCTIONS = [f"{package}.{name}" for package in PUBLIC for name in getattr(ub, package).__all__]


def function(name):
    package, _, name = name.partition(".")
    return getattr(getattr(ub, package), name)


def imported_names(path):
    """List everything that a file imports, at any depth, by its full dotted name."""
    package = path.relative_to(SOURCE.parent).parent.parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, [*parents, node.module, alias.name])) for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    return [(path.relative_to(SOURCE), name) for path in SOURCE.rglob("*.py") for name in imported_names(path)]


def test_imports_point_down(imports):
    upward = []
    for path, name in imports:
        layer = path.with_suffix("").parts[0]
        top, *rest = name.split(".")
        reached = set(rest[:1] or PUBLIC) & set(PUBLIC) if top == "unbulk" else set()
        if reached - {layer} - MAY_IMPORT.get(layer, set()):
            upward.append(f"{path}: {name}")
    assert upward == []


def test_private_imports_point_down(imports):
    rank = {"_core": 0, "_io": 1, "_stats": 2, "_prism": 4}
    pairs = {(path, name.split(".")[1]) for path, name in imports if name.startswith("unbulk._")}
    upward = [(str(p), to) for p, to in pairs if p.parts[0] in PRIVATE and rank.get(to, 3) > rank.get(p.parts[0], 3)]
    assert {path.split("/")[0] for path, _ in upward} <= {"_io", "_stats"}


def test_only_datasets_uses_the_network(imports):
    clients = r"(pooch|requests|urllib\.request|http|socket|omnipath)\b"
    assert {path.parts[0] for path, name in imports if re.match(clients, name)} == {"datasets"}


def test_layout():
    modules = [path.relative_to(SOURCE) for path in SOURCE.rglob("*.py")]
    assert {path.parts[0] for path in modules if not path.parts[0].startswith("_")} == set(PUBLIC)
    assert [path for path in modules if path.parts[0] in PUBLIC and not path.name.startswith("_")] == []
    assert [path for path in modules if path.stem.strip("_") in {"util", "utils", "helpers"}] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signature(name):
    parameters = inspect.signature(function(name)).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    assert len(kinds) - kinds.count(inspect.Parameter.KEYWORD_ONLY) <= 3
    assert not {inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL} & set(kinds)
    assert not {"inplace", "random_state", "seed", "use_raw", "show", "save"} & set(parameters)
    if "rng" in parameters:
        assert parameters["rng"].default == 0
    if name.startswith("tl."):
        assert parameters["copy"].default is False
    if name.startswith("pl."):
        assert parameters["ax"].default is None


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring(name):
    docstring = inspect.getdoc(function(name))
    text, heading, examples = docstring.partition("Examples\n--------\n")
    assert heading
    calls = [example for example in doctest.DocTestParser().get_examples(examples) if f"ub.{name}(" in example.source]
    assert calls
    if not name.startswith("datasets."):
        assert not all(call.options.get(doctest.SKIP) for call in calls)
    described = {word for line in text.splitlines() if re.fullmatch(r"\w+(, \w+)*", line) for word in line.split(", ")}
    assert set(inspect.signature(function(name)).parameters) - described == set()


def test_the_api_page_lists_every_function_once():
    listed = re.findall(r"^   (\w+\.\w+)$", (PROJECT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(FUNCTIONS)


def test_the_storage_page_names_every_tool():
    page = (PROJECT / "docs" / "storage.md").read_text(encoding="utf-8")
    assert [name for name in FUNCTIONS if name.startswith("tl.") and f"`{name}`" not in page] == []


def test_the_docs_name_only_functions_that_exist():
    pages = [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md"), *(PROJECT / "docs" / "methods").glob("*.md")]
    pattern = rf"(?:`|\bub\.|\bunbulk\.)((?:{'|'.join(PUBLIC)})\.\w+)"
    named = {name for page in pages for name in re.findall(pattern, page.read_text(encoding="utf-8"))}
    assert named - set(FUNCTIONS) == {"get.exp", "get.fraction"}  # BayesPrism's


def test_importing_loads_nothing_slow():
    code = "import sys, unbulk; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "unbulk" in loaded
    assert not loaded & {"numba", "matplotlib", "scanpy", "squidpy", "statsmodels", "pooch"}


def test_shipped_tables_are_small_and_credited():
    tables = [path for path in (SOURCE / "_data").iterdir() if path.is_file() and path.name != "README.md"]
    credits = (SOURCE / "_data" / "README.md").read_text(encoding="utf-8")
    assert [path.name for path in tables if f"`{path.name}`" not in credits] == []
    assert sum(path.stat().st_size for path in tables) < 8e6
