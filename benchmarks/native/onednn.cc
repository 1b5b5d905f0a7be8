// oneDNN's matmul and convolution primitives, and its BLAS-like functions.
#include <algorithm>
#include <dnnl.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tilewire/benchmarks/native/peers.h"

namespace tilewire::bench {
namespace {

using Data = dnnl::memory::data_type;
using Descriptor = dnnl::memory::desc;
using Arguments = std::unordered_map<int, dnnl::memory>;

const dnnl::engine& Engine() {
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

// The types of the source and the weights.
std::pair<Data, Data> TypesOf(const Work& work) {
  if (work.type == Type::kInt8) return {Data::u8, Data::s8};
  return work.type == Type::kBf16 ? std::pair(Data::bf16, Data::bf16)
                                  : std::pair(Data::f32, Data::f32);
}

// oneDNN names the channels as axis 1 wherever they lie.
Descriptor Dense(const Lengths& shape, Data type, bool channels_last = false) {
  Lengths strides(shape.size());
  int64_t stride = channels_last ? shape[1] : 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const bool innermost = channels_last && axis == 1;
    strides[axis] = innermost ? 1 : std::exchange(stride, stride * shape[axis]);
  }
  return {shape, type, strides};
}

Descriptor AnyLayout(const Descriptor& like) {
  return {like.get_dims(), like.get_data_type(), dnnl::memory::format_tag::any};
}

template <typename T>
dnnl::memory Holding(const std::vector<T>& values, Data type) {
  dnnl::memory memory(Dense({std::ssize(values)}, type), Engine());
  std::ranges::copy(values, static_cast<T*>(memory.get_data_handle()));
  return memory;
}

// The primitives of one call, in order.
class Steps {
 public:
  void Add(const dnnl::primitive& primitive, const Arguments& arguments) {
    steps_.emplace_back(primitive, arguments);
  }

  void Reorder(const dnnl::memory& from, const dnnl::memory& to) {
    if (from != to) Add(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  }

  void operator()() {
    for (const auto& [primitive, arguments] : steps_) primitive.execute(stream_, arguments);
    stream_.wait();
  }

 private:
  dnnl::stream stream_{Engine()};
  std::vector<std::pair<dnnl::primitive, Arguments>> steps_;
};

// The caller's memory, and the memory that a primitive uses in its place, which may be the same.
struct Tensor {
  Tensor(const Descriptor& layout, void* data, const Descriptor& wanted)
      : callers(layout, Engine(), data),
        used(layout == wanted ? callers : dnnl::memory(wanted, Engine())) {}

  dnnl::memory callers;
  dnnl::memory used;
};

struct Layouts {
  Descriptor source;
  Descriptor weights;
  Descriptor result;
};

// Reorders resident weights now, and everything else in each call.
std::optional<Job> Assemble(const Task& task, const Layouts& layouts,
                            const dnnl::primitive_desc& chosen, Arguments arguments) {
  if (!chosen || std::string(chosen.impl_info_str()).starts_with("ref")) return std::nullopt;
  const Tensor source(layouts.source, task.operands.first.data(), chosen.src_desc());
  const Tensor weights(layouts.weights, task.operands.second.data(), chosen.weights_desc());
  const Tensor result(layouts.result, task.result, chosen.dst_desc());
  arguments.insert({{DNNL_ARG_SRC, source.used},
                    {DNNL_ARG_WEIGHTS, weights.used},
                    {DNNL_ARG_DST, result.used},
                    {DNNL_ARG_SCRATCHPAD, dnnl::memory(chosen.scratchpad_desc(), Engine())}});
  Steps once;
  Steps each_call;
  (task.work.resident ? once : each_call).Reorder(weights.callers, weights.used);
  once();
  each_call.Reorder(source.callers, source.used);
  each_call.Add(dnnl::primitive(chosen), arguments);
  each_call.Reorder(result.used, result.callers);
  return Job{each_call, chosen.impl_info_str()};
}

// So that no call allocates.
dnnl::primitive_attr WithOurScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

std::optional<Job> Product(const Task& task) {
  const Work& work = task.work;
  const auto [source, weights] = TypesOf(work);
  Lengths shape = work.FirstShape();
  shape.back() = work.n;
  const Layouts layouts{Dense(work.FirstShape(), source), Dense(work.SecondShape(), weights),
                        Dense(shape, work.type == Type::kInt8 ? Data::s32 : Data::f32)};
  const dnnl::matmul::primitive_desc chosen(
      Engine(), layouts.source, work.resident ? AnyLayout(layouts.weights) : layouts.weights,
      layouts.result, WithOurScratch(), true);
  return Assemble(task, layouts, chosen, {});
}

Layouts ConvolutionLayouts(const Work& work) {
  const auto [source, weights] = TypesOf(work);
  const auto images = [&](int64_t channels, Lengths shape, Data type) {
    shape.insert(shape.begin(), {work.batch, channels});
    return Dense(shape, type, work.channels_last);
  };
  Lengths filters = work.SecondShape();
  filters[0] /= work.groups;
  if (work.groups > 1) filters.insert(filters.begin(), work.groups);
  return {images(work.channels, work.image, source), Dense(filters, weights),
          images(work.outputs, work.OutputImage(), source == Data::u8 ? Data::u8 : Data::f32)};
}

// oneDNN adds the bias after scaling, so an integer one is scaled beforehand.
Arguments OutputArguments(const Task& task, dnnl::primitive_attr& attributes) {
  const int64_t outputs = task.work.outputs;
  const Memory& bias = task.operands.bias;
  if (task.work.type != Type::kInt8) {
    return {{DNNL_ARG_BIAS, {Dense({outputs}, Data::f32), Engine(), bias.data()}}};
  }
  const auto* scales = task.operands.scales.data<float>();
  std::vector<float> scaled(outputs);
  for (int64_t i = 0; i < outputs; ++i) {
    scaled[i] = static_cast<float>(bias.data<int32_t>()[i]) * scales[i];
  }
  attributes.set_scales_mask(DNNL_ARG_WEIGHTS, task.work.groups > 1 ? 3 : 1);
  attributes.set_zero_points_mask(DNNL_ARG_DST, 0);
  return {{DNNL_ARG_BIAS, Holding(scaled, Data::f32)},
          {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS,
           Holding(std::vector(scales, scales + outputs), Data::f32)},
          {DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_DST,
           Holding(std::vector{kOutputZeroPoint}, Data::s32)}};
}

std::optional<Job> Convolution(const Task& task, bool reordered) {
  const Work& work = task.work;
  const Layouts layouts = ConvolutionLayouts(work);
  dnnl::primitive_attr attributes = WithOurScratch();
  const Arguments arguments = OutputArguments(task, attributes);
  const auto each_axis = [&](int64_t value) { return Lengths(work.image.size(), value); };
  const dnnl::convolution_forward::primitive_desc chosen(
      Engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      reordered ? AnyLayout(layouts.source) : layouts.source, AnyLayout(layouts.weights),
      arguments.at(DNNL_ARG_BIAS).get_desc(),
      reordered ? AnyLayout(layouts.result) : layouts.result, each_axis(work.stride),
      each_axis(work.dilation - 1), each_axis(work.pad()), each_axis(work.pad()), attributes, true);
  if (reordered && chosen && chosen.src_desc() == layouts.source &&
      chosen.dst_desc() == layouts.result) {
    return std::nullopt;
  }
  return Assemble(task, layouts, chosen, arguments);
}

}  // namespace

std::optional<Job> OneDnn(const Task& task) {
  if (task.work.type == Type::kQ4) return std::nullopt;
  return task.work.conv ? Convolution(task, false) : Product(task);
}

std::optional<Job> OneDnnReordered(const Task& task) {
  return task.work.conv ? Convolution(task, true) : std::nullopt;
}

std::optional<Job> OneDnnGemm(const Task& task) {
  const Work& w = task.work;
  if (w.conv || w.batch > 1 || (w.type != Type::kF32 && w.type != Type::kInt8)) return std::nullopt;
  const auto run = [&w, &a = task.operands.first, &b = task.operands.second, c = task.result] {
    const int32_t zero = 0;
    if (w.type == Type::kF32) {
      dnnl::sgemm('N', 'N', w.m, w.n, w.k, 1, a.data<float>(), w.k, b.data<float>(), w.n, 0,
                  reinterpret_cast<float*>(c), w.n);
    } else {
      dnnl::gemm_u8s8s32('N', 'N', 'F', w.m, w.n, w.k, 1, a.data<uint8_t>(), w.k, 0,
                         b.data<int8_t>(), w.n, 0, 0, reinterpret_cast<int32_t*>(c), w.n, &zero);
    }
  };
  return Job{run, "gemm"};
}

}  // namespace tilewire::bench
