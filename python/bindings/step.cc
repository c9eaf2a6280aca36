#include "step.h"

#include "arrays.h"
#include "base/str_cat.h"
#include "errors.h"
#include "gil.h"

namespace shoal::python {
namespace {

// Deeper than this, a structure most likely holds itself.
constexpr int kMaxDepth = 500;

nb::object Nest(const char* function) {
  return nb::module_::import_("shoal._v1.framework.nest").attr(function);
}

// The members of a container, as a list or a tuple; null for a leaf.
nb::object Members(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (PyList_Check(raw) || PyTuple_Check(raw)) return nb::borrow(object);
  if (PyDict_CheckExact(raw)) return nb::borrow<nb::dict>(object).values();
  if (PyType_HasFeature(Py_TYPE(raw), Py_TPFLAGS_MAPPING) == 0) return {};
  return nb::list(object.attr("values")());
}

// Calls `visit` on each member. Python code that it runs may change a list, so each turn checks.
template <typename Visit>
void ForEach(nb::handle members, const Visit& visit) {
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(members.ptr()); ++i) {
    visit(nb::borrow(PySequence_Fast_GET_ITEM(members.ptr(), i)));
  }
}

void AppendLeaves(nb::handle fetches, nb::list& leaves, int depth) {
  const nb::object members = Members(fetches);
  if (!members.is_valid()) return leaves.append(fetches);
  if (depth > kMaxDepth) Raise(PyExc_RecursionError, "the fetches are nested too deeply");
  ForEach(members, [&](nb::handle member) { AppendLeaves(member, leaves, depth + 1); });
}

// A container of the same class, and with the same keys, as `model`.
nb::object ContainerLike(nb::handle model, nb::list members) {
  if (PyList_CheckExact(model.ptr())) return members;
  if (PyTuple_CheckExact(model.ptr())) return nb::tuple(members);
  if (!PyDict_CheckExact(model.ptr())) return Nest("container_like")(model, members);
  nb::dict result;
  size_t next = 0;
  for (const auto [key, unused] : nb::borrow<nb::dict>(model)) result[key] = members[next++];
  return result;
}

[[noreturn]] void RaiseChanged() {
  Raise(PyExc_RuntimeError, "the fetches or the feeds changed while the step ran");
}

struct DropArraysOnExit {
  ~DropArraysOnExit() { DropReturnedArrays(); }
};

}  // namespace

Step::Step(StepLayout layout, Engine engine)
    : layout_(std::move(layout)), engine_(std::move(engine)) {
  for (const Output& feed : layout_.feeds)
    feeds_.push_back({feed.name(), feed.dtype(), feed.shape()});
}

void Step::AddFeed(nb::handle value, std::vector<Tensor>& tensors) const {
  if (tensors.size() == feeds_.size()) RaiseChanged();
  const Feed& feed = feeds_[tensors.size()];
  try {
    tensors.push_back(LendToTensor(value, feed.dtype));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
    Raise(error.matches(PyExc_TypeError) ? PyExc_TypeError : PyExc_ValueError,
          StrCat("Cannot feed '", feed.name, "' (", feed.dtype,
                 "): ", nb::str(error.value()).c_str()));
  }
  if (!feed.shape.CouldBe(tensors.back().shape())) {
    Raise(PyExc_ValueError, StrCat("Cannot feed value of shape ", tensors.back().shape(), " for '",
                                   feed.name, "', whose shape is ", feed.shape));
  }
}

std::vector<Tensor> Step::ConvertFeeds(nb::handle values) const {
  std::vector<Tensor> tensors;
  tensors.reserve(feeds_.size());
  size_t key = 0;
  const auto add = [&](nb::handle value) {
    if (key == layout_.splitters.size()) RaiseChanged();
    const std::optional<nb::callable>& split = layout_.splitters[key++];
    if (!split) return AddFeed(value, tensors);
    for (const nb::handle part : (*split)(value)) AddFeed(part, tensors);
  };
  if (!values.is_none()) ForEach(Members(values), add);
  if (tensors.size() != feeds_.size()) RaiseChanged();
  return tensors;
}

nb::object Step::Pack(nb::handle fetches, const std::vector<nb::object>& values,
                      size_t& next) const {
  if (const nb::object members = Members(fetches); members.is_valid()) {
    nb::list packed;
    ForEach(members, [&](nb::handle member) { packed.append(Pack(member, values, next)); });
    return ContainerLike(fetches, std::move(packed));
  }
  if (next == layout_.leaves.size()) RaiseChanged();
  const auto& [numbers, assemble] = layout_.leaves[next++];
  if (!assemble) return numbers.empty() ? nb::none() : values[numbers[0]];
  nb::list parts;
  for (const int number : numbers) parts.append(values[number]);
  return (*assemble)(parts);
}

nb::object Step::Run(nb::handle fetches, nb::handle values, const RunOptions& options,
                     RunMetadata* metadata) const {
  const DropArraysOnExit drop_arrays;
  std::vector<Tensor> feeds = CallingPython([&] { return ConvertFeeds(values); });
  std::vector<Tensor> results;
  RunWithoutGil([&] {
    std::vector<Tensor> echoed;
    for (const int feed : layout_.echoes) echoed.push_back(feeds[feed]);
    if (engine_) results = engine_(std::move(feeds), options, metadata);
    for (Tensor& echo : echoed) results.push_back(std::move(echo));
    // A large copy is made here, in reused memory, while other threads may run Python.
    for (Tensor& result : results) {
      if (result.byte_size() >= kShareFromBytes && !result.IsExclusive()) result = result.Copy();
    }
  });
  std::vector<nb::object> arrays;
  arrays.reserve(results.size());
  for (Tensor& result : results) arrays.push_back(ToArrayOrScalar(std::move(result)));
  size_t next = 0;
  return CallingPython([&] { return Pack(fetches, arrays, next); });
}

nb::list FetchLeaves(nb::handle fetches) {
  nb::list leaves;
  CallingPython([&] { AppendLeaves(fetches, leaves, 0); });
  return leaves;
}

nb::tuple StepKey(nb::handle fetches, nb::handle feed_dict) {
  nb::list key = FetchLeaves(fetches);
  if (!feed_dict.is_none()) {
    key.append(key.size());
    for (const auto [feed, unused] : nb::cast<nb::dict>(feed_dict)) key.append(feed);
  }
  return nb::tuple(key);
}

}  // namespace shoal::python
