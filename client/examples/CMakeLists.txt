add_executable(tilewire-demo demo.cc)
target_link_libraries(tilewire-demo PRIVATE tilewire::client)
