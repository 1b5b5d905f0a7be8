# The engine's layers. Each may use only those before it.
find_package(absl REQUIRED)

add_subdirectory(tensor)
add_subdirectory(output)
add_subdirectory(runtime)
add_subdirectory(kernels)
add_subdirectory(pack)
add_subdirectory(gemm)
add_subdirectory(ops)
add_subdirectory(program)

# All of them, for programs that compute in their own process.
add_library(tilewire_engine INTERFACE)
add_library(tilewire::engine ALIAS tilewire_engine)
set_target_properties(tilewire_engine PROPERTIES EXPORT_NAME engine)
target_link_libraries(tilewire_engine INTERFACE tilewire::program)
