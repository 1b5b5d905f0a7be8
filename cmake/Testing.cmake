# The function that declares a GoogleTest executable.
find_package(absl REQUIRED)
find_package(GTest REQUIRED)

# Tests take longer to compile than to run, so they are barely optimized and share one precompiled
# header. It holds only other projects' headers, which keeps it valid whatever changes here.
set(TILEWIRE_TEST_OPTIONS -Og -pthread $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>
                          "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/test_headers.cc" CONTENT "")
add_library(tilewire_test_headers OBJECT "${PROJECT_BINARY_DIR}/test_headers.cc")
set_target_properties(tilewire_test_headers PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(tilewire_test_headers PRIVATE ${TILEWIRE_TEST_OPTIONS})
target_link_libraries(tilewire_test_headers PRIVATE GTest::gmock absl::statusor)
target_precompile_headers(
  tilewire_test_headers PRIVATE <absl/container/inlined_vector.h> <absl/status/statusor.h>
  <absl/strings/str_cat.h> <gmock/gmock.h> <gtest/gtest.h> <chrono> <future> <random> <span>)

# A CPU with none of the extensions that we dispatch on. It faults if one leaks out of its kernels.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(TILEWIRE_BASELINE_EMULATOR qemu-x86_64 -cpu Nehalem)
else()
  set(TILEWIRE_BASELINE_EMULATOR qemu-aarch64 -cpu cortex-a53)
endif()

# tilewire_test(<name> SOURCES ... [LIBS ...] [LABELS ...]) makes the executable and test <name>.
#
# A test is labelled with its folder under tests/, such as "engine". The further label "threads"
# asks for a run under ThreadSanitizer.
function(tilewire_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBS;LABELS")
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  target_include_directories(${name} PRIVATE "${TILEWIRE_INCLUDE_DIR}")
  target_compile_options(${name} PRIVATE ${TILEWIRE_TEST_OPTIONS})
  target_link_libraries(${name} PRIVATE ${arg_LIBS} GTest::gmock_main)
  target_precompile_headers(${name} REUSE_FROM tilewire_test_headers)

  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}/tests" "${CMAKE_CURRENT_SOURCE_DIR}")
  string(REGEX REPLACE "/.*" "" folder "${folder}")
  set(labels ${folder} ${arg_LABELS})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 600)
  if(folder STREQUAL "engine")
    add_test(NAME ${name}.baseline CONFIGURATIONS Baseline
             COMMAND ${TILEWIRE_BASELINE_EMULATOR} $<TARGET_FILE:${name}> --gtest_brief=1)
    set_tests_properties(${name}.baseline PROPERTIES LABELS baseline TIMEOUT 600)
  endif()

  # The target <label>_tests builds every test with that label.
  foreach(label IN LISTS labels)
    if(NOT TARGET ${label}_tests)
      add_custom_target(${label}_tests)
    endif()
    add_dependencies(${label}_tests ${name})
  endforeach()
endfunction()
