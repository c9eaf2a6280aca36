#include "ops/fused_chain.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>

#include "base/parallel_for.h"
#include "exec/variable.h"

namespace shoal {
namespace {

constexpr int kMaxValues = kMaxFusedInputs + kMaxFusedMembers;
// A few tiles stay in the first-level cache.
constexpr int64_t kTileBytes = 4096;

// What one run's values are like.
struct Layout {
  // Takes `other` as the common shape, or checks it against that.
  bool Adopt(const Shape& other) {
    if (shaped == 0) shape = other;
    return shape == other;
  }

  Shape shape;
  // The values that have that shape rather than a scalar's.
  ValueSet shaped = 0;
  // Those among them whose elements differ: all that do not come from scalars and fills alone.
  ValueSet varying = 0;
  // The elements of each input, and the one element of each value that does not vary.
  const void* data[kMaxValues];
  uint64_t uniform[kMaxFusedMembers];
};

std::optional<Shape> ShapeOfFill(const Tensor& dims) try {
  const Result<PartialShape> shape = PartialShapeFromTensor(dims);
  return shape.ok() ? std::optional(shape->ToShape()) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // Fill itself will say why.
}

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Signature& types, std::vector<ChainLink> links)
      : links_(std::move(links)),
        num_inputs_(static_cast<int>(types.inputs.size())),
        result_(num_inputs_ + static_cast<int>(links_.size()) - 1),
        updates_(links_.back().role == FusedRole::kUpdate) {
    for (const EdgeType input : types.inputs) sizes_.push_back(SizeOf(input.dtype));
    for (const ChainLink& link : links_) {
      const Signature& member = link.kernel->node().types;
      dtype_ = (link.role == FusedRole::kUpdate ? member.inputs : member.outputs).back().dtype;
      sizes_.push_back(SizeOf(dtype_));
      const bool skips_first = link.role != FusedRole::kMap;
      for (size_t i = skips_first ? 1 : 0; i < link.operands.size(); ++i) {
        if (link.operands[i] < num_inputs_) element_inputs_ |= ValueBit(link.operands[i]);
      }
    }
    tile_ = kTileBytes / static_cast<int64_t>(*std::max_element(sizes_.begin(), sizes_.end()));
    AssignTiles();
  }

  Status Compute(KernelContext& context) override {
    VariableCell* variable = nullptr;
    if (updates_) {
      const Result<VariableCell*> found = context.InputVariable(0);
      if (!found.ok()) return Blame(links_.back(), found.status());
      variable = *found;
    }
    Layout layout;
    if (!Survey(context, layout)) return RunSeparately(context, variable);
    if (!updates_) {
      Produce(context, layout);
    } else if (!Update(context, layout, variable)) {
      return RunSeparately(context, variable);
    }
    return OkStatus();
  }

 private:
  // Gives each member a tile that holds no value still to be read, by itself or later.
  void AssignTiles() {
    read_later_.resize(links_.size());
    for (size_t i = links_.size() - 1; i > 0; --i) {
      read_later_[i - 1] = read_later_[i] | links_[i].reads;
    }
    for (size_t i = 0; i < links_.size(); ++i) {
      const ValueSet live = (read_later_[i] | links_[i].reads) >> num_inputs_;
      unsigned taken = 0;
      for (size_t before = 0; before < i; ++before) {
        taken |= ((live >> before) & 1U) << tile_of_[before];
      }
      tile_of_.push_back(std::countr_one(taken));
    }
  }

  // Fills in `layout`, computing what does not vary. False if the tiles cannot handle these shapes.
  bool Survey(const KernelContext& context, Layout& layout) const {
    for (ValueSet left = element_inputs_; left != 0; left &= left - 1) {
      const int i = std::countr_zero(left);
      const Tensor& input = context.input(i);
      layout.data[i] = input.raw();
      if (input.rank() == 0) continue;
      if (!layout.Adopt(input.shape())) return false;
      layout.varying = layout.shaped |= ValueBit(i);
    }
    int value = num_inputs_;
    for (const ChainLink& link : links_) {
      if (link.role == FusedRole::kFill && !SurveyFill(context, link, value, layout)) return false;
      if (link.role == FusedRole::kMap && !SurveyMap(link, value, layout)) return false;
      ++value;
    }
    return true;
  }

  static bool SurveyFill(const KernelContext& context, const ChainLink& link, int value,
                         Layout& layout) {
    const std::optional<Shape> shape = ShapeOfFill(context.input(link.operands[0]));
    if (!shape || (layout.shaped & ValueBit(link.operands[1])) != 0) return false;
    layout.data[value] = layout.data[link.operands[1]];
    if (shape->rank() == 0) return true;
    if (!layout.Adopt(*shape)) return false;
    layout.shaped |= ValueBit(value);
    return true;
  }

  bool SurveyMap(const ChainLink& link, int value, Layout& layout) const {
    if ((layout.shaped & link.reads) != 0) {
      if ((layout.shaped & link.alike) != link.alike) return false;
      layout.shaped |= ValueBit(value);
    }
    if ((layout.varying & link.reads) != 0) {
      layout.varying |= ValueBit(value);
      return true;
    }
    simd::Operands in;
    for (size_t i = 0; i < link.operands.size(); ++i) in.data[i] = layout.data[link.operands[i]];
    layout.data[value] = &layout.uniform[value - num_inputs_];
    link.loop(&layout.uniform[value - num_inputs_], in, 1);
    return true;
  }

  void Produce(KernelContext& context, Layout& layout) const {
    if (layout.shaped == 0) {
      std::memcpy(context.Allocate(0, Shape()).mutable_raw(), layout.data[result_],
                  sizes_[result_]);
      return;
    }
    Tensor result;
    for (int i = 0; i < num_inputs_ && !result.has_value(); ++i) {
      const Tensor& input = context.input(i);
      if ((layout.varying & ValueBit(i)) != 0 && input.dtype() == dtype_ && input.IsExclusive()) {
        result = context.TakeInput(i);
        layout.data[i] = result.raw();
      }
    }
    if (!result.has_value()) result = Tensor(dtype_, layout.shape);
    RunTiles(layout, result);
    context.SetOutput(0, std::move(result));
  }

  // False, with nothing changed, if the variable does not fit.
  bool Update(KernelContext& context, Layout& layout, VariableCell* variable) const {
    VariableCell::UpdateLock lock({variable});
    if (lock.value().dtype() != dtype_ || lock.value().shape() != layout.shape) return false;
    // An input that is the variable's own buffer would force a copy, so it is read in place.
    ValueSet own = 0;
    for (int i = 1; i < num_inputs_; ++i) {
      if ((layout.varying & ValueBit(i)) != 0 && layout.data[i] == lock.value().raw() &&
          context.input(i).dtype() == dtype_) {
        own |= ValueBit(i);
        context.TakeInput(i);
      }
    }
    Tensor& target = lock.Mutable();
    for (own |= ValueBit(0); own != 0; own &= own - 1) {
      layout.data[std::countr_zero(own)] = target.raw();
    }
    layout.varying |= ValueBit(0) | ValueBit(result_);
    RunTiles(layout, target);
    if (context.num_outputs() == 1) context.SetOutput(0, variable);
    return true;
  }

  void RunTiles(const Layout& layout, Tensor& result) const {
    char* out = result.mutable_data<char>();
    const int64_t passes = std::max(1, std::popcount(layout.varying >> num_inputs_));
    const int64_t grain = tile_ * std::max<int64_t>(4, 2 * simd::kGrainBytes / kTileBytes / passes);
    ParallelFor(result.size(), grain, [&](int64_t begin, int64_t end) {
      if ((layout.varying & ValueBit(result_)) == 0) {
        const simd::Loop fill = simd::FindLoop(simd::Op::kCopy, dtype_);
        return fill(out + begin * sizes_[result_], {{layout.data[result_]}, 1}, end - begin);
      }
      for (; begin < end; begin += tile_) RunTile(layout, out, begin, std::min(tile_, end - begin));
    });
  }

  void RunTile(const Layout& layout, char* out, int64_t begin, int64_t count) const {
    alignas(64) char tiles[kMaxFusedMembers][kTileBytes];
    for (ValueSet left = layout.varying >> num_inputs_; left != 0; left &= left - 1) {
      const int member = std::countr_zero(left);
      const ChainLink& link = links_[member];
      simd::Operands in;
      for (size_t i = 0; i < link.operands.size(); ++i) {
        const int value = link.operands[i];
        if ((layout.varying & ValueBit(value)) == 0) {
          in.data[i] = layout.data[value];
          in.repeated |= 1U << i;
        } else if (value < num_inputs_) {
          const size_t size = sizes_[updates_ && value == 0 ? result_ : value];
          in.data[i] = static_cast<const char*>(layout.data[value]) + begin * size;
        } else {
          in.data[i] = tiles[tile_of_[value - num_inputs_]];
        }
      }
      const bool is_last = num_inputs_ + member == result_;
      link.loop(is_last ? out + begin * sizes_[result_] : tiles[tile_of_[member]], in, count);
    }
  }

  Status RunSeparately(KernelContext& context, VariableCell* variable) const {
    std::array<Token, kMaxFusedMembers> results;
    for (size_t member = 0; member < links_.size(); ++member) {
      const ChainLink& link = links_[member];
      std::array<Token, simd::kMaxOperands> inputs;
      for (size_t i = 0; i < link.operands.size(); ++i) {
        const int value = link.operands[i];
        inputs[i].tensor =
            value < num_inputs_ ? context.input(value) : results[value - num_inputs_].tensor;
      }
      if (link.role == FusedRole::kUpdate) inputs[0].variable = variable;
      // Letting go of what nothing else will read lets the kernel write in place.
      for (ValueSet spent = link.reads & ~read_later_[member]; spent != 0; spent &= spent - 1) {
        const int value = std::countr_zero(spent);
        value < num_inputs_ ? context.TakeInput(value).Reset()
                            : results[value - num_inputs_].Reset();
      }
      const KernelNode& node = link.kernel->node();
      KernelContext inner(node, std::span(inputs).first(link.operands.size()),
                          std::span(results).subspan(member, node.types.outputs.size()));
      if (const Status status = link.kernel->Run(inner); !status.ok()) return Blame(link, status);
    }
    if (!updates_) {
      context.SetOutput(0, std::move(results[links_.size() - 1].tensor));
    } else if (context.num_outputs() == 1) {
      context.SetOutput(0, variable);
    }
    return OkStatus();
  }

  static Status Blame(const ChainLink& link, const Status& cause) {
    return BlameNode({.name = link.kernel->node().name, .op = &link.kernel->op()}, cause);
  }

  const std::vector<ChainLink> links_;
  const int num_inputs_;
  // The value of the last member, and its type; for an update, the variable's.
  const int result_;
  DType dtype_ = DType::kInvalid;
  const bool updates_;
  // The inputs whose elements are computed with: not the variable, nor a mere shape.
  ValueSet element_inputs_ = 0;
  // Elements in a tile, and the size of each value's.
  int64_t tile_ = 0;
  std::vector<size_t> sizes_;
  // By member: its tile, and the values that those after it read.
  std::vector<int> tile_of_;
  std::vector<ValueSet> read_later_;
};

}  // namespace

std::unique_ptr<Kernel> MakeChainKernel(const Signature& types, std::vector<ChainLink> links) {
  return std::make_unique<ChainKernel>(types, std::move(links));
}

}  // namespace shoal
