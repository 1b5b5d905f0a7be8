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
