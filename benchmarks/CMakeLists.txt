# tilewire-bench needs no other library. What only ./dev bench needs belongs to bench_tools.
find_package(CLI11 REQUIRED)
add_custom_target(bench_tools)

tilewire_library(
  bench_worker
  SOURCES native/work.cc native/worker.cc
  PRIVATE CLI11::CLI11)
# The parser takes long to optimize, and does its work before the clock starts.
set_source_files_properties(native/worker.cc PROPERTIES COMPILE_OPTIONS -O1)

add_executable(tilewire-bench native/limits.cc native/tilewire_bench.cc)
target_link_libraries(tilewire-bench PRIVATE tilewire::bench_worker tilewire::ops)

set(TILEWIRE_BENCH_PEERS "" CACHE PATH "The prefix that holds oneDNN, MKL and OpenBLAS")
if(TILEWIRE_BENCH_PEERS)
  add_executable(tilewire-bench-peers EXCLUDE_FROM_ALL native/blas.cc native/gemmlowp.cc
                                      native/onednn.cc native/peers.cc)
  target_include_directories(tilewire-bench-peers SYSTEM PRIVATE "${TILEWIRE_BENCH_PEERS}/include")
  target_link_libraries(tilewire-bench-peers PRIVATE tilewire::bench_worker ${CMAKE_DL_LIBS}
                                                     "${TILEWIRE_BENCH_PEERS}/lib/libdnnl.so")
  set_source_files_properties(native/gemmlowp.cc PROPERTIES COMPILE_OPTIONS "-O3;-march=native"
                              COMPILE_DEFINITIONS GEMMLOWP_ENABLE_AVX2)
  add_dependencies(bench_tools tilewire-bench-peers)
endif()
set_target_properties(tilewire-bench PROPERTIES EXCLUDE_FROM_ALL ON)

if(TILEWIRE_SERVICE)
  add_executable(tilewire-bench-echo EXCLUDE_FROM_ALL native/echo_server.cc)
  target_link_libraries(tilewire-bench-echo PRIVATE tilewire::stubs)
  add_executable(tilewire-bench-caller EXCLUDE_FROM_ALL native/wire_caller.cc)
  target_link_libraries(tilewire-bench-caller PRIVATE tilewire::load_generator tilewire::npy
                                                      tilewire::ops tilewire::stubs)
  add_dependencies(bench_tools tilewire-bench-caller tilewire-bench-echo tilewire-server)
endif()
