"""The package's conventions."""

import ast
import doctest
import graphlib
import inspect
import re
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest

import unbulk as ub

SOURCE = Path(ub.__file__).parent
PROJECT = Path(__file__).parents[1]
PUBLIC = ("pp", "tl", "get", "pl", "datasets")
PRIVATE = [path.name for path in SOURCE.glob("_[a-z]*") if (path / "__init__.py").exists()]
METHODS = sorted(set(PRIVATE) - {"_stats", "_io", "_core", "_data", "_command"})
LAYERS = [["_command"], ["_prism"], sorted(set(METHODS) - {"_prism"}), ["_stats"], ["_io"], ["_core"], ["_data"]]
DISTRIBUTIONS = {"PIL": "pillow", "skimage": "scikit-image", "sklearn": "scikit-learn"}
MAY_IMPORT = {"pl": {"get"}, "datasets": {"pp"}, "__init__": set(PUBLIC), "_command": set(PUBLIC)}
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


def package_of(path):
    return path.with_suffix("").parts[0]


@pytest.fixture(scope="module")
def links(imports):
    """List each import of one of unbulk's packages by another, as (file, its package, the imported one)."""
    own = [(path, name.split(".")[1:2] or PUBLIC) for path, name in imports if name.split(".")[0] == "unbulk"]
    found = {(str(path), package_of(path), to) for path, targets in own for to in targets}
    return sorted((path, source, to) for path, source, to in found if to != source and to in (*PUBLIC, *PRIVATE))


def test_public_packages_are_imported_only_from_above(links):
    assert [(path, to) for path, source, to in links if to in PUBLIC and to not in MAY_IMPORT.get(source, ())] == []


def test_private_imports_point_down(links):
    rank = {package: position for position, row in enumerate(LAYERS) for package in row}
    assert [(path, to) for path, source, to in links if source in rank and rank.get(to, 0) < rank[source]] == []


def test_methods_do_not_import_each_other_in_a_circle(links):
    graph = graphlib.TopologicalSorter()
    for _, source, to in links:
        graph.add(source, to)
    assert set(graph.static_order()) >= set(METHODS)  # a circle raises, and is named


def test_only_a_methods_adapter_knows_anndata(imports):
    objects = r"(anndata|mudata|spatialdata)\b|unbulk\._core\.(inputs\.Data|decomposition\.Decomposition)$"
    readers = r"unbulk\._core\.(obs|results|provenance)\b|unbulk\.\w+\.adapter\b|.*\.read_decomposition$"
    maths = [(p, name) for p, name in imports if package_of(p) in METHODS and "adapter" not in p.with_suffix("").parts]
    assert {package_of(path) for path, _ in maths} == set(METHODS)
    assert [(str(path), name) for path, name in maths if re.match(f"{objects}|{readers}", name)] == []


def test_what_is_imported_is_declared_and_nothing_else(imports):
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [own for extra, own in project["optional-dependencies"].items() if extra not in ("test", "doc", "dev")]
    required, optional = (
        {re.match(r"[\w-]+", line)[0] for line in lines} for lines in (project["dependencies"], chain(*extras))
    )
    modules = {name.split(".")[0] for _, name in imports} - sys.stdlib_module_names
    imported = {DISTRIBUTIONS.get(module, module.replace("_", "-")) for module in modules}
    assert required <= imported <= required | optional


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
    if name.startswith("pl.") and name != "pl.report":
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
