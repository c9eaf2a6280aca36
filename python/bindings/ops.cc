#include "shoal/ops.h"

#include <nanobind/stl/pair.h>

#include "areas.h"
#include "builder/core/einsum.h"
#include "casters.h"
#include "shoal/queue.h"

// The builder's functions that do more than add one node. Python adds the others by their schemas.
namespace shoal::python {
namespace {

using Seed = std::optional<int64_t>;

auto WithOptions(decltype(&ops::RandomUniform) draw) {
  return [draw](const Graph& graph, const Input& shape, const Input& first, const Input& second,
                DType dtype, Seed seed, std::string_view name) {
    return draw(graph, shape, first, second, {dtype, seed, name});
  };
}

void BindQueue(nb::module_& module) {
  nb::class_<QueueOptions>(module, "QueueOptions")
      .def(nb::init<int64_t, std::vector<DType>, std::vector<PartialShape>, std::string,
                    std::string>());
  nb::class_<Queue>(module, "Queue")
      .def(nb::init<Output, std::vector<DType>, std::vector<PartialShape>>())
      .def_static("fifo", &Queue::Fifo)
      .def_static("padding_fifo", &Queue::PaddingFifo)
      .def_static("random_shuffle", &Queue::RandomShuffle)
      .def_prop_ro("handle", &Queue::handle)
      .def("enqueue", &Queue::Enqueue)
      .def("enqueue_many", &Queue::EnqueueMany)
      .def("dequeue", &Queue::Dequeue)
      .def("dequeue_many", &Queue::DequeueMany)
      .def("dequeue_up_to", &Queue::DequeueUpTo)
      .def("close", &Queue::Close)
      .def("is_closed", &Queue::IsClosed)
      .def("size", &Queue::Size);
}

}  // namespace

void BindOps(nb::module_& module) {
  module.def("zeros", &ops::Zeros)
      .def("ones", &ops::Ones)
      .def("shape_of", &ops::ShapeOf)
      .def("num_elements", &ops::NumElements)
      .def("rank_of", &ops::RankOf)
      .def("all_axes", &ops::AllAxes)
      .def("einsum", &ops::Einsum)
      .def("group", &ops::Group)
      .def("after", &ops::After)
      .def("random_uniform", WithOptions(&ops::RandomUniform))
      .def("random_normal", WithOptions(&ops::RandomNormal))
      .def("truncated_normal", WithOptions(&ops::TruncatedNormal))
      .def("seeds", [](const Graph& graph, Seed op_seed) {
        const Attrs attrs = ops::SeedAttrs(graph, op_seed);
        const auto read = [&](std::string_view name) {
          const AttrValue* value = attrs.Find(name);
          return value == nullptr ? 0 : value->AsInt();
        };
        return std::pair(read("seed"), read("seed2"));
      });
  BindQueue(module);
}

}  // namespace shoal::python
