tilewire_test(
  arithmetic_test
  SOURCES conv_test.cc exact_winograd_test.cc fast_math_test.cc gemmlowp_test.cc golden_test.cc integer_test.cc map_test.cc
          matmul_test.cc planning_test.cc
  LIBS tilewire::test_oracle)
# The cross compiler does not search the build machine's headers, and gemmlowp's suit any processor.
find_path(GEMMLOWP_DIR public/gemmlowp.h PATH_SUFFIXES gemmlowp REQUIRED NO_CMAKE_FIND_ROOT_PATH)
file(CREATE_LINK "${GEMMLOWP_DIR}" "${CMAKE_CURRENT_BINARY_DIR}/gemmlowp" SYMBOLIC)
target_include_directories(arithmetic_test SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
if(TILEWIRE_SANITIZE)
  # gemmlowp's own headers count on signed arithmetic wrapping. The engine is still checked for it.
  set_source_files_properties(
    gemmlowp_test.cc PROPERTIES COMPILE_OPTIONS -fno-sanitize=signed-integer-overflow,shift
                                SKIP_PRECOMPILE_HEADERS ON)
endif()

tilewire_test(
  tensor_ops_test
  SOURCES elementwise_test.cc movement_test.cc pool_test.cc rows_test.cc tensor_op_checks.cc
  LIBS tilewire::ops tilewire::test_support)
