"""Reads a program's files, each once, and those of its own modules that they import."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from shoal._check import names
from shoal._check.findings import Finding, Place, unreadable
from shoal._check.reader import OwnModule, Reader, Value
from shoal._check.sources import parse_source

_NEEDS_TENSORFLOW = re.compile(
    r"tensorflow_\w+|keras|tf_keras|tf_slim|tf_agents|tflearn|tensorlayer|sonnet|deepctr|"
    r"horovod\.(tensorflow|keras)"
)


class Program:
    """`top` is the outermost folder in which its absolute imports are looked for."""

    def __init__(self, top: Path) -> None:
        self._top = top.resolve()
        self._readers: dict[Path, Reader] = {}

    @property
    def files(self) -> list[str]:
        return [reader.place.file for reader in self._readers.values()]

    def finish(self) -> list[Finding]:
        """Reads the functions' bodies, now that all modules have their names."""
        done = 0
        while done < len(self._readers):
            pending, done = list(self._readers.values())[done:], len(self._readers)
            for reader in pending:
                self._guarded(reader, reader.read_functions)
        return [finding for reader in self._readers.values() for finding in reader.findings]

    def read(self, path: Path) -> Reader:
        if (known := self._readers.get(path.resolve())) is not None:
            return known
        reader = Reader(Place(str(path)), functools.partial(self._import, path))
        self._readers[path.resolve()] = reader

        def read_top_level() -> None:
            for place, tree in parse_source(path):
                reader.place = place
                if isinstance(tree, Finding):
                    reader.findings.append(tree)
                else:
                    reader.visit(tree)

        self._guarded(reader, read_top_level)
        return reader

    @staticmethod
    def _guarded(reader: Reader, read: Callable[[], None]) -> None:
        try:
            read()
        except OSError as error:
            reader.findings.append(unreadable(reader.place, f"cannot read it: {error.strerror}"))
        except RecursionError:
            reader.findings.append(unreadable(reader.place, "it is nested too deeply to follow"))

    def _own_module(self, stem: Path) -> OwnModule | None:
        """The module or the package at `stem`, which has no suffix."""
        sources = stem / "__init__.py", stem.parent / f"{stem.name}.py"
        reader = next((self.read(source) for source in sources if source.is_file()), None)
        if reader is None and not stem.is_dir():
            return None

        def member(name: str) -> Value:
            bound = None if reader is None else reader.exported(name)
            return bound or self._own_module(stem / name)

        return OwnModule(member)

    def _roots(self, importer: Path) -> list[Path]:
        """The importer's folder, and those around it up to the top one."""
        roots = [importer.parent]
        while self._top in roots[-1].resolve().parents:
            roots.append(Path(os.path.normpath(roots[-1] / "..")))
        return roots

    def _import(
        self, importer: Path, module: str, level: int, report: Callable[[str], None]
    ) -> Value:
        parts = module.split(".") if module else []
        if level > 0:
            base = Path(os.path.normpath(importer.parent.joinpath(*[".."] * (level - 1))))
            return self._own_module(base.joinpath(*parts))
        if parts[0] in names.ROOTS:
            return names.find_module(module)
        for root in self._roots(importer):
            found = [self._own_module(root.joinpath(*parts[: i + 1])) for i in range(len(parts))]
            if found[-1] is not None:
                return found[-1]
        for library in (parts[0], ".".join(parts[:2])):
            if _NEEDS_TENSORFLOW.fullmatch(library):
                report(library)
                break
        return None
