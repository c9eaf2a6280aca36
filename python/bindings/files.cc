// The file system, for tf.gfile. Paths are bytes, since a name need not be UTF-8.

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>

#include "areas.h"
#include "base/errors.h"
#include "casters.h"
#include "errors.h"
#include "gil.h"
#include "io/file.h"
#include "io/file_policy.h"
#include "io/file_system.h"
#include "io/seekable_file.h"

namespace shoal::python {
namespace {

std::string AsString(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<nb::bytes> AsBytes(const std::vector<std::string>& strings) {
  std::vector<nb::bytes> all;
  all.reserve(strings.size());
  for (const std::string& text : strings) all.emplace_back(text.data(), text.size());
  return all;
}

// Returns work(resolved path). A file root confines graphs, and not the program's own calls.
template <typename Work>
auto AtPath(const nb::bytes& path, const Work& work) {
  const std::string given = AsString(path);
  return WithoutGil([&] {
    const FilePolicy allows_all;
    const ScopedFilePolicy unconfined(&allows_all);
    return work(ResolvePath(given).ValueOrThrow());
  });
}

auto OnePath(Status (*change)(const std::string&)) {
  return [change](const nb::bytes& path) {
    AtPath(path, [&](const std::string& local) { change(local).ThrowIfError(); });
  };
}

void BindSeekableFile(nb::module_& module) {
  using Room = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig>;
  using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;
  module.def("open_file", [](const nb::bytes& path, const std::string& mode) {
    return AtPath(path, [&](const std::string& local) {
      return OpenSeekableFile(local, mode, PythonSignals()).ValueOrThrow();
    });
  });
  nb::class_<SeekableFile>(module, "SeekableFile")
      .def("read_into",
           [](SeekableFile& self, const Room& room) {
             const std::span bytes(reinterpret_cast<char*>(room.data()), room.size());
             return WithoutGil([&] { return self.Read(bytes).ValueOrThrow(); });
           })
      .def("write",
           [](SeekableFile& self, const Bytes& given) {
             const std::string_view bytes(reinterpret_cast<const char*>(given.data()),
                                          given.size());
             WithoutGil([&] { self.Write(bytes).ThrowIfError(); });
           })
      .def("seek",
           [](SeekableFile& self, int64_t offset, int whence) {
             if (whence < 0 || whence > 2)
               ThrowOpError(InvalidArgument("whence must be 0, 1 or 2"));
             const auto origin = static_cast<SeekableFile::Origin>(whence);
             return WithoutGil([&] { return self.Seek(offset, origin).ValueOrThrow(); });
           })
      .def("flush", [](SeekableFile& self) { WithoutGil([&] { self.Flush().ThrowIfError(); }); })
      .def("close", [](SeekableFile& self) { WithoutGil([&] { self.Close().ThrowIfError(); }); });
}

}  // namespace

void BindFileSystem(nb::module_& module) {
  module.def("resolve_path", [](const nb::bytes& path) {
    const std::string local = AtPath(path, [](std::string same) { return same; });
    return nb::bytes(local.data(), local.size());
  });
  BindSeekableFile(module);
  module.def("is_same_file", [](const nb::bytes& path, const nb::bytes& other) {
    const std::string second = AsString(other);
    return AtPath(path, [&](const std::string& local) {
      return IsSameFile(local, ResolvePath(second).ValueOrThrow());
    });
  });
  module.def("path_exists", [](const nb::bytes& path) { return AtPath(path, PathExists); });
  module.def("is_directory", [](const nb::bytes& path) {
    return AtPath(path,
                  [](const std::string& local) { return !local.empty() && IsDirectory(local); });
  });
  module.def("stat_path", [](const nb::bytes& path) {
    const FileInfo info =
        AtPath(path, [](const std::string& local) { return StatPath(local).ValueOrThrow(); });
    return std::tuple(info.size, info.modified_nanos, info.is_directory);
  });
  module.def("list_directory", [](const nb::bytes& path) {
    return AsBytes(
        AtPath(path, [](const std::string& local) { return ListDirectory(local).ValueOrThrow(); }));
  });
  module.def("matching_paths", [](const nb::bytes& pattern) {
    return AsBytes(AtPath(
        pattern, [](const std::string& local) { return MatchingPaths(local).ValueOrThrow(); }));
  });
  module.def("make_directory", OnePath(MakeDirectory));
  module.def("make_directories", OnePath(MakeDirectories));
  module.def("remove_file", OnePath(RemoveFile));
  module.def("remove_tree", OnePath(RemoveTree));
  module.def("rename_file", [](const nb::bytes& from, const nb::bytes& to) {
    const std::string target = AsString(to);
    AtPath(from, [&](const std::string& local) {
      RenameFile(local, ResolvePath(target).ValueOrThrow()).ThrowIfError();
    });
  });
  module.def("replace_file", [](const nb::bytes& path, const nb::bytes& contents) {
    const std::string_view bytes(contents.c_str(), contents.size());
    AtPath(path, [&](const std::string& local) { ReplaceFile(local, bytes).ThrowIfError(); });
  });
}

}  // namespace shoal::python
