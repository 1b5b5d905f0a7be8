// tilewire-bench-peers: the same command line as tilewire-bench, for other libraries.
#include "tilewire/benchmarks/native/peers.h"

int main(int argc, char** argv) {
  namespace bench = tilewire::bench;
  const bench::Program program{.description = "Times other libraries on Tilewire's benchmarks.",
                               .methods = {{"onednn", bench::OneDnn},
                                           {"onednn_reordered", bench::OneDnnReordered},
                                           {"onednn_gemm", bench::OneDnnGemm},
                                           {"mkl", bench::Mkl},
                                           {"openblas", bench::OpenBlas},
                                           {"blis", bench::Blis},
                                           {"gemmlowp", bench::Gemmlowp}},
                               .default_method = "onednn"};
  return bench::Main(program, argc, argv);
}
