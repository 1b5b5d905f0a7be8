tilewire_test(
  arithmetic_test
  SOURCES conv_test.cc exact_winograd_test.cc fast_math_test.cc gemmlowp_test.cc golden_test.cc integer_test.cc map_test.cc
          matmul_test.cc planning_test.cc shortcuts_test.cc
  LIBS tilewire::test_oracle)
# The cross compiler does not search the build machine's headers, and gemmlowp's suit any processor.
find_path(GEMMLOWP_DIR public/gemmlowp.h PATH_SUFFIXES gemmlowp NO_CMAKE_FIND_ROOT_PATH)
if(GEMMLOWP_DIR)
  file(CREATE_LINK "${GEMMLOWP_DIR}" "${CMAKE_CURRENT_BINARY_DIR}/gemmlowp" SYMBOLIC)
  target_include_directories(arithmetic_test SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
else()
  # The other tests still build and run, and one fails in the place of the comparison.
  set_source_files_properties(gemmlowp_test.cc PROPERTIES HEADER_FILE_ONLY ON)
  add_test(NAME gemmlowp_is_installed
           COMMAND "${CMAKE_COMMAND}" -E echo "gemmlowp's headers were not found. Install your"
                   "system's package of them, or give their folder to CMake as GEMMLOWP_DIR.")
  set_tests_properties(gemmlowp_is_installed PROPERTIES LABELS engine WILL_FAIL ON)
endif()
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
