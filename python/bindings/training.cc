#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "areas.h"
#include "casters.h"
#include "shoal/embedding.h"
#include "shoal/optimizers.h"
#include "shoal/sync_replicas.h"

namespace shoal::python {
namespace {

using MaybeOutput = std::optional<Output>;
// A gradient's values, indices and dense shape.
using Slices = std::tuple<MaybeOutput, MaybeOutput, MaybeOutput>;
using Pairs = std::vector<std::pair<Slices, Variable>>;

Slices ToTuple(const Gradient& gradient) {
  const IndexedSlices& slices = gradient.slices();
  return {slices.values, slices.indices, slices.dense_shape};
}

std::vector<VariableGradient> FromPairs(const Pairs& pairs) {
  std::vector<VariableGradient> gradients;
  for (const auto& [slices, variable] : pairs) {
    const auto& [values, indices, dense_shape] = slices;
    gradients.push_back({IndexedSlices{values.value_or(Output()), indices.value_or(Output()),
                                       dense_shape.value_or(Output())},
                         variable});
  }
  return gradients;
}

// Takes each step of ApplyGradients by calling a Python optimizer.
class ScriptedOptimizer : public Optimizer {
 public:
  ScriptedOptimizer(nb::handle script, std::string name)
      : Optimizer(std::move(name)), script_(script) {}

  void CreateState(const std::vector<Variable>& variables) override {
    script_.attr("_create_slots")(variables);
  }
  void Prepare() override { script_.attr("_prepare")(); }
  Operation Update(const Gradient& gradient, const Variable& variable) override {
    return FromPython<Operation>(script_.attr("_update_op")(ToTuple(gradient), variable));
  }
  Operation Finish(const std::vector<Operation>& updates, const std::string& name) override {
    return FromPython<Operation>(script_.attr("_finish_op")(updates, name));
  }

 private:
  nb::handle script_;
};

void BindOptimizer(nb::module_& module) {
  nb::class_<Optimizer>(module, "Optimizer")
      .def(nb::init<std::string>())
      .def("share_state_with", &Optimizer::ShareStateWith)
      .def("create_state", &Optimizer::CreateState)
      .def("update_dense", &Optimizer::UpdateDense)
      .def("update_rows",
           [](Optimizer& self, const Output& values, const Output& indices,
              const Variable& variable) {
             return self.UpdateRows({values, indices}, variable);
           })
      .def("finish", &Optimizer::Finish)
      .def("find_slot", &Optimizer::FindSlot)
      .def("find_scalar", &Optimizer::FindScalar)
      .def("make_slot",
           [](Optimizer& self, const Variable& variable, std::string_view slot,
              const std::function<Output()>& first_value, std::string_view node_name, DType dtype) {
             return self.MakeSlot(
                 variable, slot, [&](const InitialValueSpec&) { return first_value(); }, node_name,
                 dtype);
           })
      .def("make_zeros_slot",
           [](Optimizer& self, const Variable& variable, std::string_view slot,
              std::string_view node_name) {
             return self.MakeSlot(variable, slot, initializers::Zeros(), node_name);
           })
      .def("add_slot", &Optimizer::AddSlot)
      .def("add_scalar", &Optimizer::AddScalar)
      .def("slot_names", &Optimizer::SlotNames)
      .def("state_variables", &Optimizer::StateVariables);
  module.def("apply_gradients", [](nb::handle script, const Pairs& pairs,
                                   std::optional<Variable> global_step, std::string name) {
    return ScriptedOptimizer(script, std::move(name))
        .ApplyGradients(FromPairs(pairs), global_step.value_or(Variable()));
  });
  module.def("sum_repeated_rows", [](const Output& values, const Output& indices) {
    const IndexedSlices summed = SumRepeatedRows({values, indices});
    return std::pair(summed.values, summed.indices);
  });
}

// Python takes each result over.
void BindUpdateRules(nb::module_& module) {
  using Name = const std::string&;
  using Setting = const Input&;
  module.def("gradient_descent_rule", [](Name name, Setting rate) -> Optimizer* {
    return new GradientDescentOptimizer(rate, name);
  });
  module.def("proximal_gradient_descent_rule",
             [](Name name, Setting rate, Setting l1, Setting l2) -> Optimizer* {
               return new ProximalGradientDescentOptimizer(rate, {l1, l2, name});
             });
  module.def("momentum_rule",
             [](Name name, Setting rate, Setting momentum, bool use_nesterov) -> Optimizer* {
               return new MomentumOptimizer(rate, {momentum, use_nesterov, name});
             });
  module.def("adagrad_rule", [](Name name, Setting rate, double first_value) -> Optimizer* {
    return new AdagradOptimizer(rate, {first_value, name});
  });
  module.def("proximal_adagrad_rule",
             [](Name name, Setting rate, Setting l1, Setting l2, double first_value) -> Optimizer* {
               return new ProximalAdagradOptimizer(rate, {first_value, l1, l2, name});
             });
  module.def("adadelta_rule",
             [](Name name, Setting rate, Setting rho, Setting epsilon) -> Optimizer* {
               return new AdadeltaOptimizer(rate, {rho, epsilon, name});
             });
  module.def("rms_prop_rule",
             [](Name name, Setting rate, Setting decay, Setting momentum, Setting epsilon,
                bool centered) -> Optimizer* {
               return new RMSPropOptimizer(rate, {decay, momentum, epsilon, centered, name});
             });
  module.def(
      "adam_rule",
      [](Name name, Setting rate, Setting beta1, Setting beta2, Setting epsilon) -> Optimizer* {
        return new AdamOptimizer(rate, {beta1, beta2, epsilon, name});
      });
  module.def(
      "lazy_adam_rule",
      [](Name name, Setting rate, Setting beta1, Setting beta2, Setting epsilon) -> Optimizer* {
        return new LazyAdamOptimizer(rate, {beta1, beta2, epsilon, name});
      });
  module.def("ftrl_rule",
             [](Name name, Setting rate, Setting power, Setting l1, Setting l2, double first_value,
                double shrinkage, Name accum_name, Name linear_name) -> Optimizer* {
               return new FtrlOptimizer(
                   rate, {power, first_value, l1, l2, shrinkage, name, accum_name, linear_name});
             });
}

void BindSyncReplicas(nb::module_& module) {
  nb::class_<SyncReplicas>(module, "SyncReplicas")
      .def("__init__",
           [](SyncReplicas* self, const std::function<Operation(Pairs)>& apply, const Pairs& pairs,
              const Variable& global_step, int required, int workers, const Variable& local_step) {
             const auto apply_means = [&](const std::vector<VariableGradient>& means) {
               Pairs converted;
               for (const auto& [mean, variable] : means) {
                 converted.emplace_back(ToTuple(mean), variable);
               }
               return apply(std::move(converted));
             };
             new (self) SyncReplicas(apply_means, FromPairs(pairs), global_step,
                                     {required, workers, local_step.handle()});
           })
      .def_prop_ro("start_worker", &SyncReplicas::start_worker)
      .def_prop_ro("start_chief", &SyncReplicas::start_chief)
      .def_prop_ro("train", &SyncReplicas::train)
      .def_prop_ro("aggregate", &SyncReplicas::aggregate)
      .def_prop_ro("leave", &SyncReplicas::leave)
      .def_prop_ro("tokens", [](const SyncReplicas& self) { return self.tokens().handle(); })
      .def_prop_ro("accumulators", &SyncReplicas::accumulators)
      .def("deal_tokens", &SyncReplicas::DealTokens)
      .def("add_first_tokens", &SyncReplicas::AddFirstTokens);
}

// Each shard is a variable or a tensor.
using Shards = std::vector<std::pair<std::optional<Variable>, MaybeOutput>>;

EmbeddingTable TableOf(const Shards& shards) {
  std::vector<EmbeddingTable::Shard> converted;
  for (const auto& [variable, tensor] : shards) {
    converted.push_back({variable.value_or(Variable()), tensor.value_or(Output())});
  }
  return EmbeddingTable(std::move(converted));
}

// The fields of IdBags.
using Bags = std::tuple<Output, Output, MaybeOutput, MaybeOutput>;

IdBags BagsOf(const Bags& fields) {
  const auto& [ids, bags, weights, count] = fields;
  return {ids, bags, weights.value_or(Output()), count.value_or(Output())};
}

void BindEmbeddings(nb::module_& module) {
  nb::enum_<PartitionStrategy>(module, "PartitionStrategy")
      .value("mod", PartitionStrategy::kMod)
      .value("div", PartitionStrategy::kDiv);
  nb::enum_<Combiner>(module, "Combiner")
      .value("sum", Combiner::kSum)
      .value("mean", Combiner::kMean)
      .value("sqrtn", Combiner::kSqrtN);
  module.def("embedding_lookup", [](const Shards& shards, const Output& ids,
                                    PartitionStrategy strategy, std::optional<Input> max_norm,
                                    std::string name) {
    return EmbeddingLookup(TableOf(shards), ids, {strategy, std::move(max_norm), std::move(name)});
  });
  module.def("embedding_lookup_sparse",
             [](const Shards& shards, const Bags& bags, Combiner combiner,
                PartitionStrategy strategy, std::optional<Input> max_norm, std::string name) {
               return EmbeddingLookupSparse(TableOf(shards), BagsOf(bags), combiner,
                                            {strategy, std::move(max_norm), std::move(name)});
             });
  module.def("safe_embedding_lookup_sparse",
             [](const Shards& shards, const Bags& bags, Combiner combiner,
                PartitionStrategy strategy, std::optional<Input> max_norm, std::string name,
                std::optional<int64_t> default_id, bool keeps_negative_ids) {
               return SafeEmbeddingLookupSparse(
                   TableOf(shards), BagsOf(bags), combiner, default_id,
                   {strategy, std::move(max_norm), std::move(name), keeps_negative_ids});
             });
  module.def("clip_by_norm", &ClipByNorm);
}

}  // namespace

void BindTraining(nb::module_& module) {
  BindOptimizer(module);
  BindUpdateRules(module);
  BindSyncReplicas(module);
  BindEmbeddings(module);
}

}  // namespace shoal::python
