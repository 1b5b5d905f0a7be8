cmake_minimum_required(VERSION 3.25)
project(
  Tilewire
  VERSION 0.1.0
  DESCRIPTION "Matrix products and convolutions over gRPC"
  LANGUAGES C CXX)

option(TILEWIRE_SERVICE "Build the server, the client and the command besides the engine" ON)
option(TILEWIRE_TESTS "Build the tests and the benchmarks" ON)
set(TILEWIRE_SANITIZE "" CACHE STRING "\"address\" (with undefined behaviour), \"thread\" or \"fuzzer\"")

include(cmake/Targets.cmake)

add_subdirectory(engine)
if(TILEWIRE_SERVICE)
  add_subdirectory(proto)
  add_subdirectory(wire)
  add_subdirectory(server)
  add_subdirectory(client/cpp)
  add_subdirectory(client/cli)
  add_subdirectory(client/examples)
endif()
include(cmake/Install.cmake)
if(TILEWIRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(benchmarks)
  endif()
endif()

tilewire_list_targets("${PROJECT_SOURCE_DIR}")
include(cmake/Unity.cmake)
if(TILEWIRE_SANITIZE STREQUAL "fuzzer")
  include(cmake/Fuzzing.cmake)
elseif(TILEWIRE_SANITIZE)
  include(cmake/Sanitizers.cmake)
endif()
