#include "builder/data/elements.h"

#include <algorithm>

#include "shoal/ops.h"
#include "tensor/variant.h"

namespace shoal::pipeline {
namespace {

DType EncodedType(const ComponentSpec& spec) { return spec.is_sparse ? kVariantType : spec.dtype; }

std::vector<Output> EncodeWith(std::string_view op, const Element& element) {
  std::vector<Output> tensors;
  for (const Component& part : element) {
    tensors.push_back(part.is_sparse()
                          ? ops::Apply(op, {part.indices, part.values, part.dense_shape},
                                       {{"out_type", kVariantType}})
                          : part.values);
  }
  return tensors;
}

// `dense_shape` with constants for the sizes that are known, so that later nodes know them too.
Output WithKnownSizes(const Output& dense_shape, const PartialShape& known) {
  const Graph graph = dense_shape.graph();
  if (known.IsFullyKnown()) return ops::Constant(graph, known.ToShape(), DType::kInt64);
  if (known == PartialShape::OfRank(known.rank())) return dense_shape;
  std::vector<Input> sizes;
  for (const Output& size : ops::Unstack(dense_shape)) {
    const int64_t dim = known.dim(size.index());
    sizes.push_back(dim == kUnknownDim ? Input(size) : Input(dim));
  }
  return ops::Stack(sizes);
}

Component DecodeSparse(const Output& encoded, const ComponentSpec& spec) {
  const Operation parts = ops::AddOp("DeserializeSparse", {encoded}, {{"dtype", spec.dtype}});
  Component sparse(parts.output(0), parts.output(1), parts.output(2), spec.shape);
  if (!spec.shape.has_rank()) return sparse;
  sparse.indices.set_shape({kUnknownDim, spec.shape.rank()});
  sparse.dense_shape.set_shape({spec.shape.rank()});
  sparse.dense_shape = WithKnownSizes(sparse.dense_shape, spec.shape);
  return sparse;
}

// The operand's value if it is a scalar that is known already. It cannot be fed from then on.
template <typename T>
std::optional<T> KnownScalar(const Input& operand, DType dtype) {
  const Output& output = operand.output();
  const std::optional<Tensor> value = output ? ConstantValue(output) : operand.ValueAs(dtype);
  if (!value || value->dtype() != dtype || value->rank() != 0) return std::nullopt;
  if (output) output.graph().PreventFeeding(output);
  return value->template data<T>()[0];
}

}  // namespace

Component::Component(Output indices, Output values, Output dense_shape, PartialShape known_shape)
    : indices(indices),
      values(values),
      dense_shape(dense_shape),
      known_shape(std::move(known_shape)) {}

PartialShape Component::shape() const {
  if (!is_sparse()) return values.shape();
  const PartialShape told = ConstantValueAsShape(dense_shape);
  const std::optional<PartialShape> merged = told.Merge(known_shape);
  if (!merged) builder::Refuse("a sparse tensor of shape ", told, " cannot have ", known_shape);
  return *merged;
}

Component::operator Output() const {
  if (is_sparse()) builder::RefuseType("a sparse component was used as a dense tensor");
  return values;
}

ElementSpec SpecOf(const Element& element) {
  ElementSpec spec;
  for (const Component& part : element) {
    spec.push_back({part.values.dtype(), part.shape(), part.is_sparse()});
  }
  return spec;
}

std::string DescribeSpec(const ElementSpec& spec) {
  std::vector<std::string> parts;
  for (const auto& [dtype, shape, is_sparse] : spec) {
    parts.push_back(StrCat(is_sparse ? "sparse " : "", dtype, shape));
  }
  return StrCat('(', StrJoin(parts), ')');
}

bool HaveSameKinds(const ElementSpec& a, const ElementSpec& b) {
  return std::ranges::equal(a, b, [](const ComponentSpec& x, const ComponentSpec& y) {
    return x.dtype == y.dtype && x.is_sparse == y.is_sparse;
  });
}

ElementSpec Relaxed(ElementSpec a, const ElementSpec& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i].shape = a[i].shape.Relax(b[i].shape);
  return a;
}

ElementSpec Batched(ElementSpec spec, const Input& size, const Input& drop_remainder) {
  int64_t rows = kUnknownDim;
  if (KnownScalar<bool>(drop_remainder, DType::kBool).value_or(false)) {
    // A size below 1 is left for the op to refuse.
    rows = std::max(KnownScalar<int64_t>(size, DType::kInt64).value_or(rows), rows);
  }
  for (ComponentSpec& part : spec) part.shape.Insert(0, rows);
  return spec;
}

Attrs WithSpec(const ElementSpec& spec, Attrs attrs) {
  std::vector<DType> dtypes;
  std::vector<PartialShape> shapes;
  for (const ComponentSpec& part : spec) {
    dtypes.push_back(EncodedType(part));
    shapes.push_back(part.is_sparse ? PartialShape::Unknown() : part.shape);
  }
  attrs.Set("output_types", std::move(dtypes));
  attrs.Set("output_shapes", std::move(shapes));
  return attrs;
}

std::vector<Output> Encode(const Element& element) {
  return EncodeWith("SerializeSparse", element);
}

std::vector<Output> EncodeRows(const Element& element) {
  return EncodeWith("SerializeManySparse", element);
}

Element Decode(const std::vector<Output>& tensors, const ElementSpec& spec) {
  Element element;
  for (size_t i = 0; i < spec.size(); ++i) {
    if (!spec[i].is_sparse) tensors[i].set_shape(spec[i].shape);
    element.push_back(spec[i].is_sparse ? DecodeSparse(tensors[i], spec[i])
                                        : Component(tensors[i]));
  }
  return element;
}

builder::TracedFunction TraceOnElement(
    const Graph& graph, std::string_view name, const ElementSpec& spec,
    const std::function<std::vector<Output>(const Element&)>& build) {
  std::vector<DType> dtypes;
  for (const ComponentSpec& part : spec) dtypes.push_back(EncodedType(part));
  return builder::TraceFunction(graph, name, dtypes, [&](const std::vector<Output>& arguments) {
    return build(Decode(arguments, spec));
  });
}

}  // namespace shoal::pipeline
