# Builds the programs in a release's source, RELEASE, against today's installation.
cmake_minimum_required(VERSION 3.25)
project(ReleasedPrograms LANGUAGES CXX)

find_package(tilewire REQUIRED COMPONENTS client engine)

add_executable(demo "${RELEASE}/client/examples/demo.cc")
target_link_libraries(demo PRIVATE tilewire::client)
add_executable(engine "${RELEASE}/tests/packaging/consumer/engine.cc")
target_link_libraries(engine PRIVATE tilewire::engine)

# The release's tests use far more of the client than its examples do. Checking their syntax shows
# that all of it is still declared, at a small part of the cost of a build.
add_library(users OBJECT "${RELEASE}/headers.cc" "${RELEASE}/tests/client/call_test.cc"
                         "${RELEASE}/tests/client/program_test.cc")
target_compile_options(users PRIVATE -fsyntax-only)
target_include_directories(users PRIVATE "${RELEASE}")
target_link_libraries(users PRIVATE tilewire::client tilewire::engine)
