# The C++ tests. Folders that need gRPC go under TILEWIRE_SERVICE; the rest are also cross-built.
include("${PROJECT_SOURCE_DIR}/cmake/Testing.cmake")

# Without the service:
add_subdirectory(support)
add_subdirectory(engine)
add_subdirectory(kernels)
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(large)
endif()

if(TILEWIRE_SERVICE)
  # With the service:
  add_subdirectory(wire)
  add_subdirectory(client)
  add_subdirectory(fuzz)
  add_subdirectory(packaging)
  add_subdirectory(server)
endif()
