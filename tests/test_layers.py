"""Hold the order of the packages, by reading every import: late ones and those for types too."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "signrate"
# Lowest first. A package, or a module beside them, imports only those before it.
ORDER = [
    *("errors", "progress", "kernels", "sparse", "stats", "ranc", "settings", "labels", "guesses"),
    *("io", "simulate", "design", "store", "hits", "scoring", "diagnostics", "studies"),
    *("conclusions", "export", "plots", "present", "analysis", "api", "draft", "cli"),
]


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


def upward(imports, order):
    return sorted(
        f"{module} imports {other}"
        for module, others in imports.items()
        for other in others
        if part_of(other) not in order[: order.index(part_of(module)) + 1]
    )


def cycle_in(imports):
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


@pytest.fixture(scope="module")
def imports():
    found = read_imports(SOURCE)
    del found["signrate"]  # It names the public functions, and loads them on first use.
    return found


def test_every_package_has_its_place(imports):
    assert set(map(part_of, imports)) == set(ORDER)


def test_no_package_imports_a_later_one(imports):
    assert upward(imports, ORDER) == []


@pytest.mark.parametrize("package", ["signrate", "signrate_paper"])
def test_no_modules_import_each_other(package):
    assert cycle_in(read_imports(SOURCE.with_name(package))) == []


def test_the_library_never_imports_the_paper():
    # Quotes catch a name that is handed to importlib.
    importing = re.compile(r"""(import |from |["'])signrate_paper""")
    files = SOURCE.rglob("*.py")
    assert [path for path in files if importing.search(path.read_text(encoding="utf-8"))] == []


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
    assert upward(found, ["", "low", "high"]) == ["toy.low.b imports toy.high"]
    assert set(cycle_in(found)) == {"toy.high", "toy.low.a", "toy.low.b"}
    assert found["toy.high"] == {"toy.low.a"}
