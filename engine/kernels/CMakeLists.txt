# The files in generic/ are compiled once for each instruction set, against that set's simd.h.
set(families copy elements elementary unary pairwise astype reduce reduce_row lines attention
    strided_copy)
# What an extension of a set compiles again, unless it says otherwise. It inherits the others.
set(integer_families integer_gemm block_gemm)
list(APPEND families output activations panels float_gemm sparse_gemm matvec channelwise sliding
     planar planar_3x3 winograd integer_winograd ${integer_families})

set_property(GLOBAL PROPERTY TILEWIRE_KERNEL_FAMILIES ${families})
set_property(GLOBAL PROPERTY TILEWIRE_INTEGER_FAMILIES ${integer_families})

# tilewire_isa_objects(<target> ISA <namespace> [EXTENDS <set> [FAMILIES ...]] [FLAGS ...])
function(tilewire_isa_objects target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ISA;EXTENDS" "FAMILIES;FLAGS")
  set(base ${arg_ISA})
  get_property(sources GLOBAL PROPERTY TILEWIRE_KERNEL_FAMILIES)
  if(arg_EXTENDS)
    # The set that has the simd.h, such as avx512 for avx512_vnni.
    string(REGEX REPLACE "_.*" "" base ${arg_EXTENDS})
    get_property(sources GLOBAL PROPERTY TILEWIRE_INTEGER_FAMILIES)
  endif()
  if(arg_FAMILIES)
    set(sources ${arg_FAMILIES})
  endif()
  list(APPEND sources table)
  list(TRANSFORM sources REPLACE ".+" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/generic/\\0.cc")
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PRIVATE "${TILEWIRE_INCLUDE_DIR}")
  target_compile_definitions(
    ${target} PRIVATE TW_ISA=${arg_ISA} TW_BASE_ISA=${base}
                      $<$<BOOL:${arg_EXTENDS}>:TW_EXTENDS=${arg_EXTENDS}>
                      "TW_SIMD_HEADER=\"tilewire/engine/kernels/${base}/simd.h\"")
  # Tiles stay in registers only when optimized, so kernels are in every kind of build.
  target_compile_options(${target} PRIVATE -O2 -fno-math-errno -Wno-psabi ${arg_FLAGS})
endfunction()

set_source_files_properties(
  generic/activations.cc PROPERTIES COMPILE_OPTIONS
                                    "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

tilewire_library(kernels SOURCES kernels.cc PUBLIC tilewire::runtime)

function(add_isa isa)
  tilewire_isa_objects(tilewire_${isa} ISA ${isa} ${ARGN})
  target_sources(tilewire_kernels PRIVATE $<TARGET_OBJECTS:tilewire_${isa}>)
endfunction()

add_isa(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND avx2 -mno-avx256-split-unaligned-load -mno-avx256-split-unaligned-store)
  endif()
  # GCC 12 takes its own headers' undefined vectors for uninitialized variables.
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -Wno-uninitialized
             $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_isa(avx2 FLAGS ${avx2})
  add_isa(avx_vnni EXTENDS avx2 FLAGS ${avx2} -mavxvnni -DTW_VNNI)
  add_isa(avx512 FLAGS ${avx512})
  add_isa(avx512_vnni EXTENDS avx512 FLAGS ${avx512} -mavx512vnni -DTW_VNNI)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 15)
    # It spills an accumulator unless it allocates registers for each loop apart.
    target_compile_options(tilewire_avx512_vnni PRIVATE -fira-region=all)
  endif()
  add_isa(avx512_bf16 EXTENDS avx512_vnni FAMILIES bfloat16_gemm
          FLAGS ${avx512} -mavx512bf16 -DTW_BF16)
else()
  # Before it allocates registers, GCC hoists so many loads that the accumulators spill.
  set(neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  add_isa(neon FLAGS ${neon})
  add_isa(neon_dotprod EXTENDS neon FLAGS ${neon} -march=armv8.2-a+dotprod -DTW_DOTPROD)
  add_isa(neon_i8mm EXTENDS neon FLAGS ${neon} -march=armv8.2-a+dotprod+i8mm -DTW_DOTPROD
                                      -DTW_I8MM)
endif()
