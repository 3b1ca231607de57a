"""Imports go one way, so that each part can be read knowing only the parts before it."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    ["migrations"],
    ["configuration", "namespaces", "pickles"],
    ["graph"],
    ["ops"],
    ["rewrite"],
    ["printing"],
    ["autodiff"],
    ["loops"],
    ["plan"],
    ["backends"],
    ["compile"],
    ["gradient"],
    ["tensor"],
    ["sparse"],
    ["explain", "compat"],
    ["__init__"],
    ["data"],
    ["models"],
    ["estimators"],
    ["scripts"],
    ["__main__"],
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SOURCES = sorted(
    path.relative_to(ROOT).as_posix()
    for folder in ("tinygraph", "models", "scripts")
    for path in (ROOT / folder).rglob("*.py")
)


def module_of(source):
    parts = Path(source).with_suffix("").parts
    name = ".".join(parts if parts[0] == "tinygraph" else ("tinygraph", *parts))
    return name.removesuffix(".__init__")


PACKAGES = {module_of(source) for source in SOURCES if source.endswith("__init__.py")}


def layer_of(source):
    return Path(source).with_suffix("").parts[source.startswith("tinygraph")]


def imported(source):
    """Every dotted name that the file imports, inside functions too, but not for type checkers."""
    tree = ast.parse((ROOT / source).read_text("utf-8"))
    for node in tree.body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            node.body = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{source} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layers_imported(source):
    for top, *rest in (name.split(".") for name in imported(source)):
        if top == "tinygraph":
            yield rest[0] if rest and rest[0] in RANKS else "__init__"


def test_every_part_has_a_place_in_the_order():
    assert {layer_of(source) for source in SOURCES} <= set(RANKS)


def test_no_module_imports_from_a_later_layer():
    upward = {
        (source, layer)
        for source in SOURCES
        for layer in layers_imported(source)
        if RANKS[layer] > RANKS[layer_of(source)]
    }
    assert not upward


def test_the_only_arrow_that_points_back_is_the_one_by_which_a_variable_reaches_the_ops():
    """`x + y` needs an op, and ops need `Variable`. So graph/spelling.py imports ops late."""

    def calling(name):
        return [x for x in SOURCES if re.search(rf"\b{name}\(", (ROOT / x).read_text("utf-8"))]

    assert calling("LaterModule") == ["tinygraph/graph/spelling.py"]
    engine = [x for x in calling("import_module") if 1 < RANKS[layer_of(x)] < RANKS["tensor"]]
    assert [x for x in engine if layer_of(x) != "backends"] == ["tinygraph/graph/later.py"]


def test_models_use_only_the_public_api():
    used = {
        layer
        for source in SOURCES
        if layer_of(source) == "models"
        for layer in layers_imported(source)
    }
    public = {"__init__", "tensor", "gradient", "compile", "data", "models"}
    assert used <= {*public, "namespaces", "pickles"}


def test_no_folder_imports_what_is_private_to_another():
    trespasses = []
    for source in SOURCES:
        folder = module_of(Path(source).with_name("__init__.py").as_posix())
        for name in imported(source):
            public, is_private, _ = name.partition("._")
            owner = public if public in PACKAGES else public.rpartition(".")[0]
            if name.startswith("tinygraph") and is_private and "__" not in name and owner != folder:
                trespasses.append((source, name))
    assert not trespasses


def test_the_wheel_has_every_folder():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    assert set(settings["tool"]["setuptools"]["packages"]) == PACKAGES
    assert len([name for name in ROOT.glob("tinygraph/*/__init__.py")]) <= 14


def test_reading_files_needs_no_engine_and_the_models_need_no_reader():
    readers = [source for source in SOURCES if layer_of(source) == "data"]
    assert {layer for x in readers for layer in layers_imported(x)} <= {"data", "namespaces"}
    program = """
import sys
from tinygraph.models import MLP, SdA, StackedDenoisingAutoencoder
assert "tinygraph.data" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_importing_needs_only_numpy_and_aliases_nothing():
    program = "import sys, tinygraph.compat; print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"scipy", "cupy", "matplotlib", "graphviz", "fissix", "theano"} & set(modules)


def test_showing_an_expression_needs_no_sympy():
    program = """
import sys, tinygraph, tinygraph.tensor as T
x = T.vector("x")
slope = T.grad(T.nnet.relu(x).mean(), x)
repr(slope), str(slope), tinygraph.pp(slope)
assert "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_no_back_end_knows_of_another():
    back_ends = ["numpy", "c", "cuda"]
    for source in SOURCES:
        for other in back_ends if source.startswith("tinygraph/backends") else []:
            if any(name.startswith(f"tinygraph.backends.{other}.") for name in imported(source)):
                assert source.startswith(f"tinygraph/backends/{other}/")


def test_only_its_owner_touches_a_stored_value():
    touching = [
        x
        for x in SOURCES
        if re.search(r"\._(host|gpu|is_writable)\b", (ROOT / x).read_text("utf-8"))
    ]
    assert touching == ["tinygraph/graph/storage.py"]


def test_explain_and_compat_are_imported_when_first_used():
    program = """
import sys, tinygraph
assert not {"tinygraph.explain", "tinygraph.compat", "tinygraph.backends.c"} & set(sys.modules)
assert tinygraph.explain.derivation and tinygraph.compat.install
"""
    subprocess.run([sys.executable, "-c", program], check=True)


CIRCULAR_BY_NATURE = [
    ("tinygraph.sparse.type", "tinygraph.sparse"),  # `x + y` of a sparse variable needs an op too
    (
        "tinygraph.compat.python2",
        "tinygraph.compat.translation.loader",
    ),  # Python 2's `execfile` translates
]


def test_no_modules_import_each_other_in_a_circle():
    modules = {module_of(source): source for source in SOURCES}
    needs = {module: set() for module in modules}
    for module, source in modules.items():
        for name in imported(source):
            needed = name if name in modules else name.rpartition(".")[0]
            if needed in modules and needed != module:
                needs[module].add(needed)
    for module, needed in CIRCULAR_BY_NATURE:
        needs[module].remove(needed)
    graphlib.TopologicalSorter(needs).prepare()  # raises an error that lists the circle
