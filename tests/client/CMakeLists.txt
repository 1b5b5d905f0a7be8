tilewire_test(
  client_test
  SOURCES call_test.cc lengths_test.cc model_test.cc named_ops_test.cc program_test.cc
          replica_test.cc server_process.cc transport_test.cc
  LIBS tilewire::client tilewire::test_support)
set_source_files_properties(server_process.cc PROPERTIES COMPILE_DEFINITIONS
                            TILEWIRE_SERVER_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tilewire-server")
add_dependencies(client_test tilewire-server)

# test_clients_alike.py reaches the C++ client through this program.
find_package(nlohmann_json REQUIRED)
add_executable(tilewire-test-driver driver.cc)
target_compile_options(tilewire-test-driver PRIVATE -O0)
target_link_libraries(tilewire-test-driver PRIVATE tilewire::client nlohmann_json::nlohmann_json)
