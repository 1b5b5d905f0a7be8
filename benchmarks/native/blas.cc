// MKL, OpenBLAS and BLIS. They export the same names, so each is loaded only when it is asked for.
#include <dlfcn.h>

#include <memory>
#include <stdexcept>

#include "tilewire/benchmarks/native/peers.h"

namespace tilewire::bench {
namespace {

// CBLAS's enumerators, and MKL's additions.
constexpr int kRowMajor = 101;
constexpr int kAsIs = 111;
constexpr int kTransposed = 112;
constexpr int kPacked = 151;
constexpr int kMatrixB = 162;
constexpr int kOneOffset = 173;

// A function whose parameters have the types of the arguments that it is called with.
template <typename Result = void>
class Function {
 public:
  Function(const char* library, const std::string& name) {
    void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    address_ = handle == nullptr ? nullptr : dlsym(handle, name.c_str());
    if (address_ == nullptr) throw std::runtime_error("cannot find " + name + " in " + library);
  }

  template <typename... Arguments>
  Result operator()(Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(address_)(arguments...);
  }

 private:
  void* address_;
};

// A product in the terms of CBLAS.
struct Gemm {
  explicit Gemm(const Task& task)
      : m(static_cast<int>(task.work.m)),
        n(static_cast<int>(task.work.n)),
        k(static_cast<int>(task.work.k)),
        batch(static_cast<int>(task.work.batch)),
        a(task.operands.first.data()),
        b(task.operands.second.data()),
        c(task.result) {}

  int m;
  int n;
  int k;
  int batch;
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
};

// A matrix times a vector goes to sgemv, as it would from NumPy.
std::optional<Job> PlainFloats(const char* library, const Task& task, bool has_batches) {
  if (task.work.conv || task.work.type != Type::kF32) return std::nullopt;
  const Gemm g(task);
  if (g.batch > 1 && has_batches) {
    return Job{[g, sgemm = Function(library, "cblas_sgemm_batch_strided")] {
                 sgemm(kRowMajor, kAsIs, kAsIs, g.m, g.n, g.k, 1.F, g.a, g.k, g.m * g.k, g.b, g.n,
                       g.k * g.n, 0.F, g.c, g.n, g.m * g.n, g.batch);
               },
               "sgemm_batch_strided"};
  }
  if (g.batch == 1 && (g.m == 1 || g.n == 1)) {
    return Job{[g, sgemv = Function(library, "cblas_sgemv")] {
                 if (g.n == 1) {
                   sgemv(kRowMajor, kAsIs, g.m, g.k, 1.F, g.a, g.k, g.b, 1, 0.F, g.c, 1);
                 } else {
                   sgemv(kRowMajor, kTransposed, g.k, g.n, 1.F, g.b, g.n, g.a, 1, 0.F, g.c, 1);
                 }
               },
               "sgemv"};
  }
  return Job{[g, sgemm = Function(library, "cblas_sgemm")] {
               for (int64_t i = 0; i < g.batch; ++i) {
                 sgemm(kRowMajor, kAsIs, kAsIs, g.m, g.n, g.k, 1.F, g.a + 4 * i * g.m * g.k, g.k,
                       g.b + 4 * i * g.k * g.n, g.n, 0.F, g.c + 4 * i * g.m * g.n, g.n);
               }
             },
             "sgemm"};
}

constexpr const char* kMkl = "libmkl_rt.so";

// Packs the weights for the MKL routine called `routine`.
std::shared_ptr<Memory> Pack(const std::string& routine, const Gemm& g) {
  const size_t bytes = Function<size_t>(kMkl, routine + "_pack_get_size")(kMatrixB, g.m, g.n, g.k);
  auto packed = std::make_shared<Memory>(bytes);
  const Function pack(kMkl, routine + "_pack");
  if (routine == "cblas_sgemm") {
    pack(kRowMajor, kMatrixB, kAsIs, g.m, g.n, g.k, 1.F, g.b, g.n, packed->data());
  } else {
    pack(kRowMajor, kMatrixB, kAsIs, g.m, g.n, g.k, g.b, g.n, packed->data());
  }
  return packed;
}

Job MklPackedFloats(const Gemm& g) {
  return {[g, packed = Pack("cblas_sgemm", g), sgemm = Function(kMkl, "cblas_sgemm_compute")] {
            sgemm(kRowMajor, kAsIs, kPacked, g.m, g.n, g.k, g.a, g.k, packed->data(), g.n, 0.F, g.c,
                  g.n);
          },
          "sgemm_compute"};
}

Job MklNarrow(const Gemm& g, bool integer, bool prepacked) {
  const std::string routine = integer ? "cblas_gemm_s8u8s32" : "cblas_gemm_bf16bf16f32";
  const std::shared_ptr<Memory> packed = prepacked ? Pack(routine, g) : nullptr;
  const std::string name = routine + (prepacked ? "_compute" : "");
  const auto run = [g, integer, packed, gemm = Function(kMkl, name)] {
    const int form = packed ? kPacked : kAsIs;
    const std::byte* b = packed ? packed->data() : g.b;
    if (!integer) {
      gemm(kRowMajor, kAsIs, form, g.m, g.n, g.k, 1.F, g.a, g.k, b, g.n, 0.F, g.c, g.n);
      return;
    }
    const int zero = 0;
    for (int64_t i = 0; i < g.batch; ++i) {
      gemm(kRowMajor, kAsIs, form, kOneOffset, g.m, g.n, g.k, 1.F, g.a + i * g.m * g.k, g.k, zero,
           b + i * g.k * g.n, g.n, zero, 0.F, g.c + 4 * i * g.m * g.n, g.n, &zero);
    }
  };
  return {run, name};
}

}  // namespace

std::optional<Job> Mkl(const Task& task) {
  const Work& work = task.work;
  if (work.conv || work.type == Type::kQ4) return std::nullopt;
  const bool prepacked = work.resident && work.batch == 1;
  if (work.type != Type::kF32) return MklNarrow(Gemm(task), work.type == Type::kInt8, prepacked);
  if (prepacked && work.m > 1 && work.n > 1) return MklPackedFloats(Gemm(task));
  return PlainFloats(kMkl, task, true);
}

std::optional<Job> OpenBlas(const Task& task) {
  return PlainFloats("libopenblas.so.0", task, true);
}

std::optional<Job> Blis(const Task& task) { return PlainFloats("libblis.so.4", task, false); }

}  // namespace tilewire::bench
