// A map whose function, a ParseExampleV2, is given by attrs.

#include <map>

#include "data/transforms/map.h"
#include "ops/data/families.h"
#include "ops/data/function_op.h"

namespace shoal::data {
namespace {

// It takes a batch of records and then the defaults, and gives the features in the order of their
// keys.
Function ParsingFunction(const Attrs& attrs) {
  const auto& sparse_keys = attrs["sparse_keys"].AsStrings();
  const auto& dense_keys = attrs["dense_keys"].AsStrings();
  const auto& sparse_types = attrs["sparse_types"].AsTypes();
  const auto& dense_types = attrs["Tdense"].AsTypes();
  if (attrs["ragged_keys"].list_size() != 0)
    throw Error(Unimplemented("Shoal has no ragged tensors"));
  if (sparse_keys.size() != sparse_types.size() || dense_keys.size() != dense_types.size()) {
    throw Error(InvalidArgument("there must be one type for each key"));
  }
  FunctionDef function{.name = "parse_example", .arguments = {{"serialized", DType::kString}}};
  const auto add_strings = [&](const std::string& name, const std::vector<std::string>& values) {
    const Attrs constant = {{"dtype", DType::kString},
                            {"value", Tensor::Vector<std::string>(values)}};
    function.nodes.push_back({.name = name, .op = "Const", .attrs = constant});
    return name + ":output:0";
  };
  const std::string none = add_strings("none", {});
  NodeDef parse{.name = "parse",
                .op = "ParseExampleV2",
                .inputs = {"serialized", none, add_strings("sparse_keys", sparse_keys),
                           add_strings("dense_keys", dense_keys), none},
                .attrs = {{"num_sparse", sparse_keys.size()}}};
  for (const char* attr :
       {"Tdense", "sparse_types", "dense_shapes", "ragged_value_types", "ragged_split_types"}) {
    parse.attrs.Set(attr, attrs[attr]);
  }
  std::map<std::string, FunctionDef::Result> features;
  for (size_t i = 0; i < dense_keys.size(); ++i) {
    function.arguments.push_back(
        {parse.inputs.emplace_back(StrCat("default_", i)), dense_types[i]});
    features[dense_keys[i]] = {StrCat("parse:dense_values:", i), dense_types[i]};
  }
  for (size_t i = 0; i < sparse_keys.size(); ++i) {
    const std::string name = StrCat("serialize_", i);
    function.nodes.push_back(
        {.name = name,
         .op = "SerializeSparse",
         .inputs = {StrCat("parse:sparse_indices:", i), StrCat("parse:sparse_values:", i),
                    StrCat("parse:sparse_shapes:", i)},
         .attrs = {{"T", sparse_types[i]}, {"out_type", kVariantType}}});
    features[sparse_keys[i]] = {name + ":serialized_sparse:0", kVariantType};
  }
  function.nodes.push_back(std::move(parse));
  for (const auto& [key, result] : features) function.results.push_back(result);
  return std::make_shared<FunctionDef>(std::move(function));
}

KernelNode WithParsingFunction(KernelNode node) {
  node.attrs.Set("f", ParsingFunction(node.attrs));
  return node;
}

class ParseExampleDatasetKernel final : public Kernel {
 public:
  explicit ParseExampleDatasetKernel(const KernelNode& node)
      : function_(WithParsingFunction(node), "f", 2, "Tdense") {}

  Status Compute(KernelContext& context) override {
    const MapOptions options{.parallel_calls = kAutotune, .keeps_cardinality = true};
    context.SetOutput(
        0, DatasetTensor(Mapped(InputDataset(context), function_.Capture(context), options)));
    return OkStatus();
  }

 private:
  const FunctionOfNode function_;
};

OpBuilder DefineParsing(OpRegistry& ops, std::string name) {
  return WithElementSpec(DefineTransformation(ops, std::move(name), "Parses batches of Examples."))
      .In("num_parallel_calls", DType::kInt64)
      .In("dense_defaults", TypeList("Tdense"))
      .Attr("sparse_keys", AttrKind::kStrings)
      .Attr("dense_keys", AttrKind::kStrings)
      .TypeListAttr("sparse_types", 0)
      .TypeListAttr("Tdense", 0)
      .Attr("dense_shapes", AttrKind::kShapes)
      .Attr("ragged_keys", std::vector<std::string>())
      .Attr("ragged_value_types", std::vector<DType>())
      .Attr("ragged_split_types", std::vector<DType>())
      .Cpu<ParseExampleDatasetKernel>();
}

}  // namespace

void DefineParseExampleDatasetOps(OpRegistry& ops) {
  DefineParsing(ops, "ParseExampleDataset").Attr("sloppy", false);
  DefineParsing(ops, "ParseExampleDatasetV2").Attr("deterministic", "default");
}

}  // namespace shoal::data
