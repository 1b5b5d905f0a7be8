# The engine's tests, which also run under sanitizers and under qemu.
add_subdirectory(oracle)
add_subdirectory(tensor)
add_subdirectory(runtime)
add_subdirectory(pack)
add_subdirectory(ops)
add_subdirectory(program)
