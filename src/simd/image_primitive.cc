#include "simd/image_primitive.h"

#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/errors.h"
#include "base/guarded.h"
#include "base/per_process.h"
#include "simd/onednn.h"

namespace shoal::simd {

// Release 3 has another interface for primitives.
#if DNNL_VERSION_MAJOR == 2
namespace {

void Check(dnnl_status_t status) { CheckOneDnn(status, "a convolution or a pool"); }

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

#define SHOAL_OWNED(type, handle)                                                       \
  Owned<type>(handle, [](type* object) {                                                \
    if (const OneDnnScope scope; scope.is_open()) SHOAL_ONEDNN(type##_destroy)(object); \
  })

dnnl_engine_t Engine() {
  static dnnl_engine* const kEngine = [] {
    dnnl_engine_t engine = nullptr;
    Check(SHOAL_ONEDNN(dnnl_engine_create)(&engine, dnnl_cpu, 0));
    return engine;
  }();
  return kEngine;
}

dnnl_memory_desc_t Layout(std::array<dnnl_dim_t, 4> dims, dnnl_format_tag_t tag) {
  dnnl_memory_desc_t layout;
  Check(SHOAL_ONEDNN(dnnl_memory_desc_init_by_tag)(&layout, 4, dims.data(), dnnl_f32, tag));
  return layout;
}

// With the library's own scratch memory, only the thread that made a primitive could run it.
Owned<dnnl_primitive_attr> Attributes() {
  dnnl_primitive_attr_t attributes = nullptr;
  Check(SHOAL_ONEDNN(dnnl_primitive_attr_create)(&attributes));
  auto owned = SHOAL_OWNED(dnnl_primitive_attr, attributes);
  Check(
      SHOAL_ONEDNN(dnnl_primitive_attr_set_scratchpad_mode)(attributes, dnnl_scratchpad_mode_user));
  return owned;
}

class Primitive {
 public:
  struct Argument {
    int role;
    const void* data;
  };

  explicit Primitive(Owned<dnnl_primitive_desc> description)
      : description_(std::move(description)) {
    dnnl_primitive_t primitive = nullptr;
    Check(SHOAL_ONEDNN(dnnl_primitive_create)(&primitive, description_.get()));
    primitive_ = SHOAL_OWNED(dnnl_primitive, primitive);
  }

  static Primitive Reorder(const dnnl_memory_desc_t& from, const dnnl_memory_desc_t& to) {
    dnnl_primitive_desc_t description = nullptr;
    Check(SHOAL_ONEDNN(dnnl_reorder_primitive_desc_create)(&description, &from, Engine(), &to,
                                                           Engine(), Attributes().get()));
    return Primitive(SHOAL_OWNED(dnnl_primitive_desc, description));
  }

  const dnnl_memory_desc_t& LayoutOf(int role) const {
    return *SHOAL_ONEDNN(dnnl_primitive_desc_query_md)(description_.get(), dnnl_query_exec_arg_md,
                                                       role);
  }
  int64_t BytesOf(int role) const {
    return static_cast<int64_t>(SHOAL_ONEDNN(dnnl_memory_desc_get_size)(&LayoutOf(role)));
  }

  void Run(std::initializer_list<Argument> arguments) const {
    const OneDnnScope scope;
    if (!scope.is_open()) throw Error(Cancelled("the process is exiting"));
    Tensor scratch(DType::kUInt8, {BytesOf(DNNL_ARG_SCRATCHPAD)});
    std::vector<Owned<dnnl_memory>> memories;
    std::vector<dnnl_exec_arg_t> bound;
    const auto bind = [&](int role, const void* data) {
      if (data == nullptr || BytesOf(role) == 0) return;
      dnnl_memory_t memory = nullptr;
      Check(SHOAL_ONEDNN(dnnl_memory_create)(&memory, &LayoutOf(role), Engine(),
                                             const_cast<void*>(data)));
      memories.push_back(SHOAL_OWNED(dnnl_memory, memory));
      bound.push_back({role, memory});
    };
    for (const auto& [role, data] : arguments) bind(role, data);
    bind(DNNL_ARG_SCRATCHPAD, scratch.mutable_raw());
    dnnl_stream_t stream = nullptr;
    Check(SHOAL_ONEDNN(dnnl_stream_create)(&stream, Engine(), dnnl_stream_default_flags));
    const auto owned = SHOAL_OWNED(dnnl_stream, stream);
    Check(SHOAL_ONEDNN(dnnl_primitive_execute)(primitive_.get(), stream,
                                               static_cast<int>(bound.size()), bound.data()));
    Check(SHOAL_ONEDNN(dnnl_stream_wait)(stream));
  }

 private:
  Owned<dnnl_primitive_desc> description_;
  Owned<dnnl_primitive> primitive_{nullptr, nullptr};
};

class DirectPrimitive final : public ImagePrimitive {
 public:
  // `plain_filter` is null for a pool.
  DirectPrimitive(ImagePass pass, Primitive main, const dnnl_memory_desc_t* plain_filter)
      : main_(std::move(main)) {
    if (pass == ImagePass::kFilterGradient) filter_role_ = DNNL_ARG_DIFF_WEIGHTS;
    if (pass == ImagePass::kImagesGradient || pass == ImagePass::kMeanPoolGradient)
      images_role_ = DNNL_ARG_DIFF_SRC;
    if (pass == ImagePass::kConvolution || pass == ImagePass::kMaxPool ||
        pass == ImagePass::kMeanPool)
      result_role_ = DNNL_ARG_DST;
    if (plain_filter == nullptr) return;
    const dnnl_memory_desc_t& packed = main_.LayoutOf(filter_role_);
    packed_size_ = main_.BytesOf(filter_role_) / static_cast<int64_t>(sizeof(float));
    reorder_ = pass == ImagePass::kFilterGradient ? Primitive::Reorder(packed, *plain_filter)
                                                  : Primitive::Reorder(*plain_filter, packed);
  }

  int64_t packed_filter_size() const override { return packed_size_; }
  void PackFilter(const float* plain, float* packed) const override {
    reorder_.value().Run({{DNNL_ARG_FROM, plain}, {DNNL_ARG_TO, packed}});
  }
  void UnpackFilter(const float* packed, float* plain) const override {
    reorder_.value().Run({{DNNL_ARG_FROM, packed}, {DNNL_ARG_TO, plain}});
  }
  void Run(const float* images, const float* packed_filter, const float* result) const override {
    main_.Run({{images_role_, images}, {filter_role_, packed_filter}, {result_role_, result}});
  }

 private:
  Primitive main_;
  std::optional<Primitive> reorder_;
  int64_t packed_size_ = 0;
  int images_role_ = DNNL_ARG_SRC;
  int filter_role_ = DNNL_ARG_WEIGHTS;
  int result_role_ = DNNL_ARG_DIFF_DST;
};

// Describes the passes over one window. A description is null where there is no direct kernel.
class Describer {
 public:
  Describer(const ImageWindow& window, int64_t filters)
      : rows_(window.rows),
        columns_(window.columns),
        images_(Layout({window.batch, window.channels, rows_.input, columns_.input}, dnnl_nhwc)),
        result_(Layout({window.batch, filters, rows_.output, columns_.output}, dnnl_nhwc)),
        filter_dims_{filters, window.channels, rows_.taps, columns_.taps} {}

  dnnl_memory_desc_t PlainFilter() const { return Layout(filter_dims_, dnnl_hwio); }

  Owned<dnnl_primitive_desc> Convolution(ImagePass pass) const {
    const dnnl_memory_desc_t filter = Layout(filter_dims_, dnnl_format_tag_any);
    dnnl_convolution_desc_t op;
    const auto describe = [&](const auto& initialize, const_dnnl_primitive_desc_t forward,
                              auto... operands) {
      const dnnl_status_t status =
          initialize(&op, operands..., &result_, strides_, gaps_, before_, after_);
      return Describe(status, &op, forward);
    };
    auto forward =
        describe(SHOAL_ONEDNN(dnnl_dilated_convolution_forward_desc_init), nullptr,
                 dnnl_forward_training, dnnl_convolution_direct, &images_, &filter, nullptr);
    if (pass == ImagePass::kConvolution || forward == nullptr) return forward;
    if (pass == ImagePass::kImagesGradient) {
      return describe(SHOAL_ONEDNN(dnnl_dilated_convolution_backward_data_desc_init), forward.get(),
                      dnnl_convolution_direct, &images_, &filter);
    }
    return describe(SHOAL_ONEDNN(dnnl_dilated_convolution_backward_weights_desc_init),
                    forward.get(), dnnl_convolution_direct, &images_, &filter, nullptr);
  }

  Owned<dnnl_primitive_desc> Pool(ImagePass pass) const {
    const dnnl_dims_t taps = {rows_.taps, columns_.taps};
    dnnl_pooling_desc_t op;
    const bool is_max = pass == ImagePass::kMaxPool;
    auto forward = Describe(SHOAL_ONEDNN(dnnl_pooling_forward_desc_init)(
                                &op, is_max ? dnnl_forward_inference : dnnl_forward_training,
                                is_max ? dnnl_pooling_max : dnnl_pooling_avg_exclude_padding,
                                &images_, &result_, strides_, taps, before_, after_),
                            &op, nullptr);
    if (pass != ImagePass::kMeanPoolGradient || forward == nullptr) return forward;
    return Describe(SHOAL_ONEDNN(dnnl_pooling_backward_desc_init)(
                        &op, dnnl_pooling_avg_exclude_padding, &images_, &result_, strides_, taps,
                        before_, after_),
                    &op, forward.get());
  }

 private:
  static int64_t PaddingAfter(const Slide& slide) {
    const int64_t end = slide.Start(slide.output - 1) + (slide.taps - 1) * slide.dilation + 1;
    return std::max<int64_t>(end - slide.input, 0);
  }

  static Owned<dnnl_primitive_desc> Describe(dnnl_status_t initialized, const void* op,
                                             const_dnnl_primitive_desc_t forward) {
    dnnl_primitive_desc_t description = nullptr;
    if (initialized == dnnl_success) {
      SHOAL_ONEDNN(dnnl_primitive_desc_create)
      (&description, op, Attributes().get(), Engine(), forward);
    }
    auto owned = SHOAL_OWNED(dnnl_primitive_desc, description);
    const char* name = "";
    if (owned != nullptr)
      SHOAL_ONEDNN(dnnl_primitive_desc_query)(description, dnnl_query_impl_info_str, 0, &name);
    // The others are plain loops, or products of patches like our own.
    if (!std::string_view(name).starts_with("jit") && !std::string_view(name).starts_with("brg"))
      owned.reset();
    return owned;
  }

  const Slide rows_;
  const Slide columns_;
  const dnnl_memory_desc_t images_;
  const dnnl_memory_desc_t result_;
  const std::array<dnnl_dim_t, 4> filter_dims_;
  const dnnl_dims_t strides_ = {rows_.stride, columns_.stride};
  const dnnl_dims_t gaps_ = {rows_.dilation - 1, columns_.dilation - 1};
  const dnnl_dims_t before_ = {rows_.padding, columns_.padding};
  const dnnl_dims_t after_ = {PaddingAfter(rows_), PaddingAfter(columns_)};
};

std::shared_ptr<const ImagePrimitive> Make(ImagePass pass, const ImageWindow& window,
                                           int64_t filters) {
  const Describer describer(window, filters);
  const bool pools = pass >= ImagePass::kMaxPool;
  auto description = pools ? describer.Pool(pass) : describer.Convolution(pass);
  if (description == nullptr) return nullptr;
  const dnnl_memory_desc_t filter = describer.PlainFilter();
  return std::make_shared<DirectPrimitive>(pass, Primitive(std::move(description)),
                                           pools ? nullptr : &filter);
}

struct PrimitiveCache {
  using Key = std::tuple<ImagePass, ImageWindow, int64_t>;
  Guarded<std::map<Key, std::shared_ptr<const ImagePrimitive>>> primitives;
};

}  // namespace

std::shared_ptr<const ImagePrimitive> ImagePrimitive::Find(ImagePass pass,
                                                           const ImageWindow& window,
                                                           int64_t filters) {
  constexpr size_t kMaxPrimitives = 1024;
  const OneDnnScope scope;
  if (!scope.is_open()) return nullptr;
  const auto primitives = PerProcess<PrimitiveCache>().primitives.Lock();
  const PrimitiveCache::Key key = {pass, window, filters};
  if (const auto known = primitives->find(key); known != primitives->end()) return known->second;
  if (primitives->size() >= kMaxPrimitives) primitives->clear();
  return primitives->emplace(key, Make(pass, window, filters)).first->second;
}

#else

std::shared_ptr<const ImagePrimitive> ImagePrimitive::Find(ImagePass, const ImageWindow&, int64_t) {
  return nullptr;
}

#endif

}  // namespace shoal::simd
