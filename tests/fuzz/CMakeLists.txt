# The fuzz targets are plain functions, for libFuzzer (./dev fuzz) and for a short seeded test.
tilewire_library(
  fuzz_targets
  SOURCES calls.cc damage.cc inference.cc named_ops.cc npy_target.cc ops.cc server.cc
          shared_memory.cc strassen_target.cc tensors.cc view_target.cc
  PUBLIC tilewire::server_harness tilewire::server_http tilewire::server_loading
         tilewire::test_support)

if(NOT TILEWIRE_SANITIZE STREQUAL "fuzzer")
  target_compile_options(tilewire_fuzz_targets PRIVATE -Og)
  target_link_libraries(tilewire_fuzz_targets PRIVATE tilewire::npy)
  tilewire_test(fuzz_test SOURCES seeded_test.cc LIBS tilewire::fuzz_targets)
  return()
endif()

# The reader without the rest of the client, which is slow to compile.
set(reader cli/npy cpp/tensor cpp/internal/copy cpp/internal/files cpp/internal/mapping)
list(TRANSFORM reader REPLACE ".+" "${PROJECT_SOURCE_DIR}/client/\\0.cc")
target_sources(tilewire_fuzz_targets PRIVATE ${reader})

foreach(target Request Batch Strassen Program Stream View Inference Http Npy)
  string(TOLOWER "${target}_fuzzer" name)
  add_executable(${name} libfuzzer_entry.cc)
  target_compile_definitions(${name} PRIVATE TW_FUZZ_TARGET=Fuzz${target})
  target_link_libraries(${name} PRIVATE tilewire::fuzz_targets)
endforeach()
