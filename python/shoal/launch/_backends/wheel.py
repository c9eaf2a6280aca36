"""Turns the Shoal that is running back into a wheel, without building anything."""

import base64
import csv
import functools
import hashlib
import importlib.metadata
import io
import os
import re
import tempfile
import threading
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path

import shoal
from shoal.launch._agent.install import LIBRARIES, wheel_tag
from shoal.launch._tools import PACKAGE, LaunchError, run_tool

# Every host has these, and its own must be used.
_SYSTEM_LIBRARIES = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+))\.so")
_ENTRY_POINTS = """[console_scripts]
shoal = shoal._cli:main
shoal-server = shoal._cli:server_main
"""


def _requirements() -> list[str]:
    # The package of a build folder is made of links into the checkout.
    project = (PACKAGE / "__init__.py").resolve().parents[2] / "pyproject.toml"
    if project.is_file():
        settings = tomllib.loads(project.read_text()).get("project", {})
        if settings.get("name") == "shoal":
            return list(settings["dependencies"])
    return importlib.metadata.requires("shoal") or []


def _linked(libraries: Iterable[Path]) -> dict[str, Path]:
    listing = run_tool(["ldd", *map(str, libraries)])
    found = re.findall(r"^\t(\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found}


def _files() -> dict[str, Path]:
    """The package and the libraries that it links, by their names in the wheel."""
    files: dict[str, Path] = {}
    for folder, children, names in os.walk(PACKAGE, followlinks=True):
        children[:] = [child for child in children if child not in ("__pycache__", LIBRARIES)]
        for path in (Path(folder, name) for name in names):
            if path.exists():
                files[str(path.relative_to(PACKAGE.parent))] = path
    own = {path.name: path for path in PACKAGE.glob("*.so*")}
    # In a build folder the engine, and the modules that it loads later, lie outside the package.
    engine = _linked(own.values())["libshoal.so"]
    parts = {path.name: path for path in engine.parent.glob("libshoal*.so")}
    for name, path in (parts | _linked([*own.values(), *parts.values()])).items():
        if name not in own and not _SYSTEM_LIBRARIES.match(name):
            files[f"shoal/{LIBRARIES}/{name}"] = path
    return dict(sorted(files.items()))


def _write(path: Path, files: dict[str, Path]) -> None:
    info = f"shoal-{shoal.__version__}.dist-info"
    metadata = ["Metadata-Version: 2.1", "Name: shoal", f"Version: {shoal.__version__}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in _requirements()]
    about = ["Wheel-Version: 1.0", "Generator: shoal", "Root-Is-Purelib: false"]
    texts = {
        "METADATA": "\n".join([*metadata, ""]),
        "WHEEL": "\n".join([*about, f"Tag: {wheel_tag()}", ""]),
        "entry_points.txt": _ENTRY_POINTS,
    }
    listing = io.StringIO()
    with zipfile.ZipFile(path, "w") as wheel:

        def add(name: str, content: bytes, mode: int = 0o100644) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            csv.writer(listing).writerow([name, f"sha256={digest.decode()}", len(content)])

        for name, source in files.items():
            add(name, source.read_bytes(), source.stat().st_mode)
        for name, text in texts.items():
            add(f"{info}/{name}", text.encode())
        csv.writer(listing).writerow([f"{info}/RECORD", "", ""])
        wheel.writestr(f"{info}/RECORD", listing.getvalue())


class Wheel:
    """The user's file or, without one, a wheel that is written when a host first needs it."""

    def __init__(self, given: str | None) -> None:
        self.is_given = given is not None
        self._lock = threading.Lock()
        self._path = None if given is None else Path(given)

    @functools.cached_property
    def _contents(self) -> dict[str, Path]:
        return {self._path.name: self._path} if self._path else _files()

    @functools.cached_property
    def digest(self) -> str:
        """Differs between builds, even of one version."""
        digest = hashlib.sha256()
        try:
            for name, path in self._contents.items():
                digest.update(os.fsencode(name) + hashlib.sha256(path.read_bytes()).digest())
        except OSError as error:
            raise LaunchError(f"cannot read {error.filename}: {error.strerror}") from None
        return digest.hexdigest()[:16]

    def path(self) -> Path:
        with self._lock:
            if self._path is None:
                contents = self._contents
                self._scratch = tempfile.TemporaryDirectory(prefix="shoal-wheel-")
                path = Path(self._scratch.name, f"shoal-{shoal.__version__}-{wheel_tag()}.whl")
                _write(path, contents)
                self._path = path
            return self._path
