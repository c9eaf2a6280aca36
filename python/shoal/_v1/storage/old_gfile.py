"""tf.gfile: the functions of tf.io.gfile under their older names and parameters."""

from collections.abc import Iterator

from shoal._v1.storage import gfile
from shoal._v1.storage.paths import Path

GFile = FastGFile = Open = gfile.GFile


def Copy(oldpath: Path, newpath: Path, overwrite: bool = False) -> None:
    gfile.copy(oldpath, newpath, overwrite)


def DeleteRecursively(dirname: Path) -> None:
    gfile.rmtree(dirname)


def Exists(filename: Path) -> bool:
    return gfile.exists(filename)


def Glob(filename: Path | list[Path]) -> list[str]:
    return gfile.glob(filename)


def IsDirectory(dirname: Path) -> bool:
    return gfile.isdir(dirname)


def ListDirectory(dirname: Path) -> list[str]:
    return gfile.listdir(dirname)


def MakeDirs(dirname: Path) -> None:
    gfile.makedirs(dirname)


def MkDir(dirname: Path) -> None:
    gfile.mkdir(dirname)


def Remove(filename: Path) -> None:
    gfile.remove(filename)


def Rename(oldname: Path, newname: Path, overwrite: bool = False) -> None:
    gfile.rename(oldname, newname, overwrite)


def Stat(filename: Path) -> gfile.FileStatistics:
    return gfile.stat(filename)


def Walk(top: Path, in_order: bool = True) -> Iterator[tuple[str, list[str], list[str]]]:
    return gfile.walk(top, in_order)
