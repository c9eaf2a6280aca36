"""The folders of src/ include one another in one direction only."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SRC = ROOT / "src"
PUBLIC = ROOT / "include"

# A layer may include those before it.
LAYERS = [
    "base",
    "tensor",
    "graph",
    "wire",
    "lower",
    "simd",
    "storage",
    "exec",
    "ops",
    "builder",
    "plan",
    "link",
    "cluster",
    "rpc",
    "interop",
    "remote",
    "server",
    "hosts",
]
# These may include only what is listed, and themselves.
NARROWER = {"link": {"base", "tensor"}, "rpc": {"base", "tensor"}}


def includes(path):
    return re.findall(r'^#include ["<]([^">]+)[">]', path.read_text(), re.MULTILINE)


def layer_of(header):
    """The layer that a header is in or, for a public one, that implements it."""
    folder, _, name = header.partition("/")
    if folder != "shoal":
        return folder if folder in LAYERS else None
    source = name.removesuffix(".h") + ".cc"
    for layer in LAYERS:
        if (SRC / layer / source).exists() and not (SRC / layer / name).exists():
            return layer
    return None


def test_every_folder_is_a_layer():
    assert {path.name for path in SRC.iterdir() if path.is_dir()} == set(LAYERS)


def test_layers_include_one_way():
    assert layer_of("shoal/tensor.h") == "tensor"
    assert layer_of("shoal/graph.h") == "builder"
    wrong = []
    for index, layer in enumerate(LAYERS):
        allowed = {None, layer, *NARROWER.get(layer, LAYERS[:index])}
        for path in [*(SRC / layer).rglob("*.h"), *(SRC / layer).rglob("*.cc")]:
            wrong += [
                f"{path.relative_to(ROOT)} includes {header}"
                for header in includes(path)
                if layer_of(header) not in allowed
            ]
    assert not wrong


def test_public_headers_need_only_each_other_and_the_standard_library():
    used = {header for path in PUBLIC.rglob("*.h") for header in includes(path)}
    assert "shoal/tensor.h" in used
    assert not [h for h in used if not (PUBLIC / h).exists() and not re.fullmatch(r"[a-z_]+", h)]


def test_no_two_headers_define_a_type_of_one_name():
    """The linker would silently give one of them the other's inline functions."""
    homes = {}
    for path in [*SRC.rglob("*.h"), *PUBLIC.rglob("*.h")]:
        scopes = []
        for line in path.read_text().splitlines():
            if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
                scopes.append(opened[1])
            elif line.startswith("}  // namespace"):
                scopes.pop()
            elif defined := re.match(r"(?:class|struct|union|enum class) (\w+) [^;]*\{", line):
                homes.setdefault("::".join([*scopes, defined[1]]), set()).add(path)
    assert homes["shoal::Tensor"] == {PUBLIC / "shoal" / "tensor.h"}
    assert not {name: files for name, files in homes.items() if len(files) > 1}
