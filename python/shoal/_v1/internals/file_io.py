"""The file functions under the names of the module file_io."""

from typing import Any

from shoal import _core
from shoal._v1.platform.text import as_bytes
from shoal._v1.storage import gfile, old_gfile
from shoal._v1.storage.paths import Path

FileIO = gfile.GFile
copy = old_gfile.Copy
create_dir = old_gfile.MkDir
delete_file = old_gfile.Remove
delete_recursively = old_gfile.DeleteRecursively
file_exists = old_gfile.Exists
get_matching_files = old_gfile.Glob
is_directory = old_gfile.IsDirectory
list_directory = old_gfile.ListDirectory
recursive_create_dir = old_gfile.MakeDirs
rename = old_gfile.Rename
stat = old_gfile.Stat
walk = old_gfile.Walk


def read_file_to_string(filename: Path, binary_mode: bool = False) -> Any:
    with gfile.GFile(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Path, file_content: str | bytes) -> None:
    with gfile.GFile(filename, "w") as file:
        file.write(file_content)


def atomic_write_string_to_file(
    filename: Path, contents: str | bytes, overwrite: bool = True
) -> None:
    _core.replace_file(gfile._destination(filename, overwrite), as_bytes(contents))
