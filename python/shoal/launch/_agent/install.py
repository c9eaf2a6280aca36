"""Finds Shoal on a host, or installs it there."""

import importlib.util
import os
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import IO, Any

from shoal.launch._agent.archive import unpack
from shoal.launch._agent.files import hold_lock, read_json, write_json, write_text

# The folder, in a repacked wheel's package, of the shared libraries that the engine links.
LIBRARIES = "_libraries"

_PROBE = "import shoal; print(shoal.__version__, shoal.__path__[0], sep='\\n', end='')"


def wheel_tag() -> str:
    """The tag of a wheel that is built for this interpreter and this kind of machine."""
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return f"{python}-{python}-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"


def _output(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        raise OSError(lines[-1] if lines else f"{command[0]} ended with status {done.returncode}")
    return os.fsdecode(done.stdout)


def _environment_of(digest: str) -> Path:
    return Path.home() / ".cache" / "shoal" / "environments" / digest


def find(version: str | None, digest: str) -> Any:
    """The host's own Shoal if it is of this version, or else an earlier install of this wheel."""
    try:
        found, _, package = _output(sys.executable, "-P", "-c", _PROBE).partition("\n")
        if found == version:
            return {"python": sys.executable, "package": package}
    except OSError:
        pass
    return read_json(_environment_of(digest) / "installed.json")


def _drop_libraries_that_the_host_has(folder: Path) -> None:
    """The folder goes on LD_LIBRARY_PATH, where it should hide nothing from other programs."""
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    present = set(_output(ldconfig, "-p").split()) if ldconfig else set()
    for library in folder.glob("*"):
        if library.name in present and not library.name.startswith("libshoal"):
            library.unlink()


def install(stream: IO[bytes], file_name: str, digest: str) -> Any:
    """Installs a wheel in an environment that sees the host's packages, and changes none."""
    root = _environment_of(digest)
    root.mkdir(parents=True, exist_ok=True)
    with hold_lock(root):
        if installed := read_json(root / "installed.json"):
            return installed
        unpack(stream, root / file_name)
        venv.create(root / "venv", clear=True, symlinks=True)
        python = root / "venv" / "bin" / "python"
        packages = next((root / "venv").glob("lib/python*/site-packages"))
        inherited = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
        inherited += site.getsitepackages()
        write_text(
            packages / "host.pth",
            "".join(f"import site; site.addsitedir({path!a})\n" for path in inherited),
        )
        if importlib.util.find_spec("pip") is None:
            if importlib.util.find_spec("ensurepip") is None:
                raise OSError(f"{sys.executable} has no pip, which installing Shoal needs")
            _output(python, "-m", "ensurepip")
        pip = [str(python), "-Im", "pip", "install", "--disable-pip-version-check", "--no-compile"]
        # First alone, as pip would keep another build of this version that the host has.
        _output(*pip, "--no-deps", "--ignore-installed", root / file_name)
        _output(*pip, root / file_name)
        (root / file_name).unlink()
        libraries = packages / "shoal" / LIBRARIES
        _drop_libraries_that_the_host_has(libraries)
        try:
            _output(
                python, "-I", "-c", _PROBE, env={**os.environ, "LD_LIBRARY_PATH": str(libraries)}
            )
        except OSError as error:
            raise OSError(f"the wheel does not load here: {error}") from None
        installed = {"python": str(python), "package": str(packages / "shoal")}
        write_json(root / "installed.json", installed)
        return installed


def expose(control: Path, python: str, package: str) -> dict[str, list[str]]:
    """Makes `python`, `shoal` and `import shoal` work in a job's commands.

    Gives the folders that must come first in their PATH and its like.
    """
    if os.pathsep in str(control):
        raise OSError(f"{control} cannot go on the PATH, as it holds '{os.pathsep}'")
    programs, modules = control / "bin", control / "python"
    for folder in (programs, modules):
        folder.mkdir(exist_ok=True)
    for name, flags in (("python", ""), ("python3", ""), ("shoal", " -P -m shoal")):
        write_text(programs / name, f'#!/bin/sh\nexec {shlex.quote(python)}{flags} "$@"\n', 0o700)
    (modules / "shoal").unlink(missing_ok=True)
    (modules / "shoal").symlink_to(package)
    paths = {"PATH": [str(programs)], "PYTHONPATH": [str(modules)]}
    if (libraries := Path(package, LIBRARIES)).is_dir():
        paths["LD_LIBRARY_PATH"] = [str(libraries)]
    return paths
