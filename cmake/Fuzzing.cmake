# Instruments the targets declared so far for libFuzzer, with ASan and UBSan. Needs Clang.

# Kernels that this CPU cannot run are not built.
file(STRINGS /proc/cpuinfo features REGEX "^(flags|Features)" LIMIT_COUNT 1)
set(unused)
foreach(pair avx2:avx2 avx_vnni:avx_vnni avx512:avx512vl avx512_vnni:avx512_vnni
             avx512_bf16:avx512_bf16 neon:asimd neon_dotprod:asimddp neon_i8mm:i8mm)
  string(REPLACE ":" ";" pair "${pair}")
  list(POP_FRONT pair isa feature)
  if(NOT features MATCHES " ${feature}( |$)")
    list(APPEND unused ${isa})
  endif()
endforeach()
get_target_property(kernel_sources tilewire_kernels SOURCES)
foreach(isa IN LISTS unused)
  list(FILTER kernel_sources EXCLUDE REGEX ":tilewire_${isa}>")
  # tilewire::<isa>::Table(), which is never called.
  string(LENGTH ${isa} length)
  target_link_options(tilewire_kernels INTERFACE LINKER:--defsym=_ZN8tilewire${length}${isa}5TableEv=main)
endforeach()
set_target_properties(tilewire_kernels PROPERTIES SOURCES "${kernel_sources}")

set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=null,vptr,object-size
               -fno-sanitize-recover=all)
set(instrumented -gline-tables-only -pthread ${sanitizers} -fsanitize=fuzzer-no-link)

# Most of the compiler's time would go to these headers.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/fuzz_headers.cc" CONTENT "")
function(tilewire_precompile name level)
  add_library(${name} OBJECT "${PROJECT_BINARY_DIR}/fuzz_headers.cc")
  target_compile_options(${name} PRIVATE ${level} ${instrumented})
  target_precompile_headers(
    ${name} PRIVATE <absl/container/flat_hash_map.h> <absl/container/inlined_vector.h>
    <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_join.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field_inl.h>
    <google/protobuf/message.h> <chrono> <span> <variant> ${ARGN})
endfunction()
tilewire_precompile(tilewire_fuzz_headers -O1)
tilewire_precompile(tilewire_fuzz_service_headers -O0 <tilewire/v1/service.pb.h> <condition_variable>)
target_link_libraries(tilewire_fuzz_service_headers PRIVATE tilewire::proto)

foreach(target IN LISTS TILEWIRE_TARGETS)
  get_target_property(type ${target} TYPE)
  if(target MATCHES "^tilewire_(proto|inference_proto|stubs)$")
    target_compile_options(${target} PRIVATE -O0)
  elseif(target MATCHES "^tilewire_(portable|avx.*|neon.*)$")
    # Their loops would spend all their time reporting comparisons.
    target_compile_options(${target} PRIVATE -O1 -gline-tables-only -fsanitize=address
                           -fsanitize-address-outline-instrumentation
                           -fno-sanitize-address-use-after-scope)
  elseif(target MATCHES "^tilewire_(wire|codec|server_.*|program|fuzz_targets)$")
    # Slow to optimize, and without loops over elements.
    target_compile_options(${target} PRIVATE -O0 ${instrumented})
    target_precompile_headers(${target} REUSE_FROM tilewire_fuzz_service_headers)
  elseif(type STREQUAL "STATIC_LIBRARY")
    target_compile_options(${target} PRIVATE -O1 ${instrumented})
    target_precompile_headers(${target} REUSE_FROM tilewire_fuzz_headers)
  elseif(target MATCHES "_fuzzer$")
    target_link_options(${target} PRIVATE ${sanitizers} -fsanitize=fuzzer)
  endif()
endforeach()
# GCC's way of saying so, on which buffers come from the heap, where ASan watches their ends.
target_compile_definitions(tilewire_runtime PRIVATE __SANITIZE_ADDRESS__)
