# The engine's tests, which also run under sanitizers and under qemu.
add_subdirectory(oracle)
add_subdirectory(runtime)
add_subdirectory(ops)
