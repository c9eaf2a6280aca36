// TFRecord files, for tf.io and for event files. Python's side lets one thread in at a time.

#include "io/records.h"

#include "areas.h"
#include "casters.h"
#include "errors.h"
#include "gil.h"
#include "io/compression.h"
#include "io/file_policy.h"

namespace shoal::python {
namespace {

// Returns open(path). A file root confines graphs, and not the program's own calls.
template <typename Open>
auto OpenUnconfined(const nb::bytes& path, const Open& open) {
  const std::string_view given(path.c_str(), path.size());
  return WithoutGil([&] {
    const FilePolicy allows_all;
    const ScopedFilePolicy unconfined(&allows_all);
    return open(given).ValueOrThrow();
  });
}

struct RecordOutput {
  std::unique_ptr<OutputStream> stream;
};

// The next records, and none at the end.
nb::typed<nb::list, nb::bytes> ReadRecords(RecordReader& reader) {
  const Tensor run = WithoutGil([&] { return reader.NextRun().ValueOrThrow(); });
  nb::list records;
  for (const TensorString& record : run.strings()) {
    records.append(nb::bytes(record.data(), record.size()));
  }
  return nb::typed<nb::list, nb::bytes>(std::move(records));
}

}  // namespace

void BindRecords(nb::module_& module) {
  nb::class_<RecordReader>(module, "RecordReader")
      .def("__init__",
           [](RecordReader* self, const nb::bytes& path, std::string_view compression) {
             const Compression kind = ValueOrOpError(ParseCompression(compression));
             new (self) RecordReader(OpenUnconfined(path, [&](std::string_view given) {
               return OpenInputStream(given, kind, PythonSignals());
             }));
           })
      .def("read", ReadRecords);
  nb::class_<RecordOutput>(module, "RecordOutput")
      .def("__init__",
           [](RecordOutput* self, const nb::bytes& path, std::string_view compression, int level,
              int window_bits, int memory_level, int strategy) {
             const Compression kind = ValueOrOpError(ParseCompression(compression));
             new (self) RecordOutput{OpenUnconfined(path, [&](std::string_view given) {
               return OpenOutputStream(given, kind, {level, window_bits, memory_level, strategy});
             })};
           })
      .def("write",
           [](RecordOutput& self, const nb::bytes& record) {
             const std::string_view bytes(record.c_str(), record.size());
             WithoutGil([&] { WriteRecord(*self.stream, bytes).ThrowIfError(); });
           })
      .def("flush",
           [](RecordOutput& self) { WithoutGil([&] { self.stream->Flush().ThrowIfError(); }); })
      .def("close",
           [](RecordOutput& self) { WithoutGil([&] { self.stream->Close().ThrowIfError(); }); });
}

}  // namespace shoal::python
