"""The folders of the engine, and those of the Python package, depend on one another one way."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SRC = ROOT / "src"
PUBLIC = ROOT / "include"
PACKAGE = ROOT / "python" / "shoal"

# What each layer builds on. It may also use whatever those may. A folder that is not named here
# belongs to the nearest one around it that is.
ENGINE = {
    "base": [],
    "tensor": ["base"],
    "simd": ["tensor"],
    "graph": ["tensor"],
    "wire": ["graph"],
    "io": ["simd"],
    "s3": ["io"],
    "storage/checkpoint": ["io", "wire"],
    "storage/events": ["io", "wire"],
    "storage/saved_model": ["storage/checkpoint"],
    "kernel": ["graph", "simd"],
    "state": ["kernel"],
    "data": ["kernel", "io"],
    "ops": ["state", "data", "storage/checkpoint", "storage/events"],
    "plan": ["kernel"],
    "exec": ["plan", "state", "io"],
    # core/ and flow/ are one layer, since every new node joins the branch or loop around it.
    "builder": ["ops"],
    "builder/autodiff": ["builder"],
    "builder/data": ["builder"],
    "builder/gradients": ["builder/autodiff"],
    "builder/training": ["builder/gradients"],
    "net": ["base"],
    "link": ["net", "tensor"],
    "cluster": ["exec", "link"],
    "cluster/backup": ["cluster"],
    "cluster/worker": ["cluster"],
    "cluster/master": ["cluster/worker"],
    "tensorflow/lower": ["wire"],
    "tensorflow/grpc": ["tensor"],
    "tensorflow/services": ["tensorflow/lower", "tensorflow/grpc", "cluster/master", "ops"],
    "extras/remote": ["builder", "cluster"],
    "server": ["tensorflow/services", "cluster/backup", "extras/remote"],
    "metrics": ["server"],
    "client": ["server", "builder/training", "builder/data", "storage/saved_model"],
    "extras/hosts": ["client"],
}
PUBLIC_HEADERS = {
    "base": "status",
    "tensor": "dtype half shape tensor tensor_string",
    "graph": "attrs graph_def run_options",
    "storage/checkpoint": "checkpoint",
    "storage/events": "summary_writer",
    "builder": "control_flow embedding_variable function graph initializers ops queue tensor_array "
    "variable",
    "builder/autodiff": "gradients",
    "builder/data": "dataset",
    "builder/training": "embedding optimizers saver sync_replicas",
    "net": "options",
    "cluster": "cluster_spec",
    "extras/remote": "computation remote",
    "server": "server",
    "client": "saved_model session timeline",
    "extras/hosts": "hosts shoal",
}
GENERATED = {"shoal/_wire": "wire", "shoal/_interop": "tensorflow/services"}

# The same for the package. "" is its `__init__`, and what is built: the bindings and the messages.
PYTHON = {
    "": [],
    "_face": [""],
    "_v1/framework": ["_face"],
    "_v1/ops": ["_v1/framework"],
    "_v1/parsing": ["_v1/ops"],
    "_v1/lookup": ["_v1/ops"],
    "_v1/variables": ["_v1/ops"],
    "_v1/flow": ["_v1/variables"],
    "_v1/client": ["_v1/framework"],
    "_v1/platform": ["_v1/client", "_v1/variables"],
    "_v1/storage": ["_v1/flow", "_v1/lookup", "_v1/parsing", "_v1/platform"],
    "_v1/nn": ["_v1/flow"],
    "_v1/data": ["_v1/storage"],
    "_v1/keras": ["_v1/nn", "_v1/client"],
    "_v1/nn/layer": ["_v1/keras"],
    "_v1/nn/layers": ["_v1/nn/layer"],
    "_v1/feature_column": ["_v1/keras", "_v1/storage", "_v1/lookup"],
    "_v1/train": ["_v1/nn/layers", "_v1/storage"],
    "_v1/saved_model": ["_v1/train"],
    "_v1/estimator/export": ["_v1/saved_model"],
    "_v1/estimator": ["_v1/estimator/export", "_v1/data"],
    "_v1/estimator/canned": ["_v1/estimator", "_v1/feature_column"],
    "_v1/internals": ["_v1/storage"],
    "_v1/rnn": ["_v1/nn/layer"],
    "_v1/contrib": ["_v1/train"],
    "v1": ["_v1/contrib", "_v1/estimator/canned", "_v1/internals", "_v1/rnn"],
    "_remote": ["_v1/framework"],
    "remote": ["_remote"],
    "_xla": ["remote"],
    "_hosts": ["_v1/client", "_v1/variables"],
    "hosts": ["_hosts"],
    "_frontend": ["_v1/client"],
    "launch": ["_v1/platform"],
    "_alias_paths": ["v1"],
    "_aliases": ["_alias_paths", "launch"],
    "_check": ["_v1/saved_model"],
    "_cli": ["_alias_paths", "_check", "launch", "_frontend"],
    "__main__": ["_cli"],
}


def reachable(layers):
    """For each layer, itself and all that it may use. It raises if they form a cycle."""
    found = {}
    for layer in graphlib.TopologicalSorter(layers).static_order():
        found[layer] = {layer}.union(*(found[below] for below in layers[layer]))
    return found


def nearest(path, layers):
    enclosing = [Path(path), *Path(path).parents]
    return next((str(folder) for folder in enclosing if str(folder) in layers), None)


def includes(path):
    return re.findall(r'^#include ["<]([^">]+)[">]', path.read_text(), re.MULTILINE)


def engine_files():
    """The layer of each source and header, by the name under which it would be included."""
    files = {str(path.relative_to(SRC)): path for path in SRC.rglob("*.[ch]*")}
    layers = {name: nearest(name, ENGINE) for name, path in files.items() if path.suffix != ".txt"}
    for layer, names in PUBLIC_HEADERS.items():
        layers |= {f"shoal/{name}.h": layer for name in names.split()}
    return layers


def test_every_file_of_the_engine_is_in_a_layer():
    layers = engine_files()
    assert [name for name, layer in layers.items() if layer is None] == []
    public = {str(path.relative_to(PUBLIC)) for path in PUBLIC.rglob("*.h")}
    assert {name for name in layers if name.startswith("shoal/")} == public


def test_the_engine_includes_one_way():
    layers, allowed = engine_files(), reachable(ENGINE)
    assert "ops" not in allowed["exec"] | allowed["plan"]
    wrong = [
        f"{name} includes {header}"
        for name, layer in layers.items()
        for header in includes((PUBLIC if name.startswith("shoal/") else SRC) / name)
        if layers.get(header, GENERATED.get(str(Path(header).parent), layer)) not in allowed[layer]
    ]
    assert wrong == []


def imports(path):
    """Each module of the package that a file imports, anywhere in it, as a path in the package."""
    for node in ast.walk(ast.parse(path.read_text())):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            top, *rest = (prefix + alias.name).split(".")
            if top == "shoal":
                yield "/".join(rest)


def test_the_package_imports_one_way():
    allowed, wrong = reachable(PYTHON), []
    assert "v1" not in allowed["_v1/train"]
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).with_suffix("")
        layer = "" if str(name) in ("__init__", "_v1/__init__") else nearest(name, PYTHON)
        assert layer is not None, f"{name} is in no layer"
        used = {module: nearest(module, PYTHON) or "" for module in imports(path)}
        wrong += [
            f"{name} imports {module}" for module in used if used[module] not in allowed[layer]
        ]
    assert wrong == []


def test_public_headers_need_only_each_other_and_the_standard_library():
    used = {header for path in PUBLIC.rglob("*.h") for header in includes(path)}
    assert "shoal/tensor.h" in used
    assert not [h for h in used if not (PUBLIC / h).exists() and not re.fullmatch(r"[a-z_]+", h)]


TYPE = r"(?:class|struct|union|enum class) (\w+) [^;]*\{"
CONSTANT = r"inline (?:constexpr|const) [^=(]*?(\w+)(?:\[\])? ="


def test_no_two_headers_define_a_type_or_a_constant_of_one_name():
    """The linker would silently give one of them the other's inline functions, or its value."""
    homes = {}
    for path in [*SRC.rglob("*.h"), *PUBLIC.rglob("*.h")]:
        scopes = []
        for line in path.read_text().splitlines():
            if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
                scopes.append(opened[1])
            elif line.startswith("}  // namespace"):
                scopes.pop()
            elif defined := re.match(TYPE, line) or re.match(CONSTANT, line):
                homes.setdefault("::".join([*scopes, defined[1]]), set()).add(path)
    assert homes["shoal::Tensor"] == {PUBLIC / "shoal" / "tensor.h"}
    assert homes["shoal::kMaxRecordBytes"] == {SRC / "io" / "records.h"}
    assert not {name: files for name, files in homes.items() if len(files) > 1}
