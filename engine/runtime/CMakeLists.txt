find_package(TBB REQUIRED)

tilewire_library(
  runtime
  SOURCES buffer.cc context.cc cpu.cc original.cc pack_cache.cc resources.cc thread_pool.cc
  PUBLIC tilewire::output absl::function_ref
  PRIVATE TBB::tbb)
