"""Hold the package's layers, by reading every import: late ones and those for types too."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "signrate"
BASE = {"errors", "kernels", "progress", "sparse", "stats", "ranc"}
PAPER = {"sources", "rehearsal", "paper", "download"}
# These run the workflow, and so may read the catalog of sources.
WORKFLOW = {"cli", "config", "provenance", "results", "runs"}


def read_imports(folder):
    """Map each module of the package in `folder` to those of its modules that it imports."""
    root, files = folder.name, {}
    for path in folder.rglob("*.py"):
        parts = path.relative_to(folder.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = path

    def imported(module):
        package = module if files[module].stem == "__init__" else module.rpartition(".")[0]
        for node in ast.walk(ast.parse(files[module].read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                for name in (f"{origin}.{alias.name}" for alias in node.names):
                    if name != f"{root}.__version__":
                        yield name if name in files else origin

    return {module: set(imported(module)) & files.keys() for module in files}


def part_of(module):
    return module.partition(".")[2].partition(".")[0]


def crossings(imports, inside, forbidden):
    return sorted(
        f"{module} imports {other}"
        for module, others in imports.items()
        for other in others
        if part_of(module) in inside and part_of(other) in forbidden
    )


def cycle_in(imports):
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


@pytest.fixture(scope="module")
def imports():
    return read_imports(SOURCE)


@pytest.fixture(scope="module")
def parts(imports):
    found = set(map(part_of, imports))
    assert found >= BASE | PAPER
    return found


def test_the_statistics_import_nothing_above_them(imports, parts):
    assert crossings(imports, BASE, parts - BASE) == []


def test_the_library_imports_neither_the_papers_packages_nor_the_workflow(imports, parts):
    assert crossings(imports, parts - PAPER - WORKFLOW, PAPER | WORKFLOW) == []


def test_there_is_no_cycle(imports):
    assert cycle_in(imports) == []


def test_hidden_imports_are_found(tmp_path):
    package = tmp_path / "toy"
    (package / "low").mkdir(parents=True)
    for name, text in {
        "__init__": "__version__ = '1'",
        "high": "import os\nfrom toy import __version__\ndef late():\n    import toy.low.a",
        "low/__init__": "",
        "low/a": "from . import b",
        "low/b": "if TYPE_CHECKING:\n    from ..high import late",
    }.items():
        (package / f"{name}.py").write_text(text)
    found = read_imports(package)
    assert crossings(found, {"low"}, {"high"}) == ["toy.low.b imports toy.high"]
    assert set(cycle_in(found)) == {"toy.high", "toy.low.a", "toy.low.b"}
    assert found["toy.high"] == {"toy.low.a"}
