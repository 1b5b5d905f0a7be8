# Tests of the kernels as they are compiled for release, which sanitizers would change.
if(TILEWIRE_SANITIZE OR NOT CMAKE_BUILD_TYPE STREQUAL "Release")
  return()
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(x86 ON)
  set(isas portable avx2 avx_vnni avx512 avx512_vnni avx512_bf16)
else()
  set(isas portable neon neon_dotprod neon_i8mm)
endif()

find_program(PYTHON3 python3 REQUIRED)
add_test(NAME machine_code
         COMMAND "${PYTHON3}" "${CMAKE_CURRENT_SOURCE_DIR}/check_machine_code.py"
                 "${CMAKE_CXX_COMPILER_ID}" "${CMAKE_NM}" "${CMAKE_OBJDUMP}"
                 $<TARGET_FILE:tilewire_kernels> ${isas})
set_tests_properties(machine_code PROPERTIES LABELS engine)

if(NOT x86 OR CMAKE_CROSSCOMPILING)
  return()
endif()

# The choice follows a processor's features, whoever made it.
add_executable(best_isa best_isa.cc)
set_target_properties(best_isa PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
target_link_libraries(best_isa PRIVATE tilewire::runtime)
function(expect_isa name cpu isa)
  add_test(NAME isa_of_${name} COMMAND qemu-x86_64 -cpu ${cpu} $<TARGET_FILE:best_isa>)
  set_tests_properties(isa_of_${name} PROPERTIES LABELS kernels PASS_REGULAR_EXPRESSION
                                                 "chose ${isa}\\.")
endfunction()
expect_isa(hygon Dhyana avx2)
expect_isa(zhaoxin Haswell,vendor=CentaurHauls avx2)
expect_isa(avx2_without_fma Haswell,-fma portable)
expect_isa(avx2_without_saved_registers Haswell,-xsave portable)

# The source of the sets that few processors have, compiled for AVX2 through SIMDe. Linked ahead of
# the engine, these objects take the place of its own, and the ops' tests run on them unchanged.
set(flags -Og -mavx2 -mfma -mf16c -DTW_EMULATED -Wno-ignored-attributes
          "SHELL:-include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_intrinsics.h")
tilewire_isa_objects(emulated_avx_vnni ISA avx_vnni EXTENDS avx2 FLAGS ${flags} -DTW_VNNI)
tilewire_isa_objects(emulated_avx512 ISA avx512 FLAGS ${flags})
tilewire_isa_objects(emulated_avx512_vnni ISA avx512_vnni EXTENDS avx512 FLAGS ${flags} -DTW_VNNI)
tilewire_isa_objects(emulated_avx512_bf16 ISA avx512_bf16 EXTENDS avx512_vnni FAMILIES bfloat16_gemm
                     FLAGS ${flags} -DTW_BF16)

tilewire_test(
  emulated_test
  SOURCES emulated_isas.cc $<TARGET_OBJECTS:arithmetic_test> $<TARGET_OBJECTS:tensor_ops_test>
  LIBS emulated_avx_vnni emulated_avx512 emulated_avx512_vnni emulated_avx512_bf16
       tilewire::test_oracle
  LABELS emulated)
# It takes minutes to compile, so only ./dev test emulated builds it.
set_target_properties(emulated_test emulated_avx_vnni emulated_avx512 emulated_avx512_vnni
                      emulated_avx512_bf16 PROPERTIES EXCLUDE_FROM_ALL ON)
target_link_options(emulated_test PRIVATE "LINKER:--wrap=_ZN8tilewire13SupportedIsasEv")
