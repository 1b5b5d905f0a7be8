# A toolchain for Debian's cross compiler, whose programs run under qemu-user. The environment gives
# the architecture and a folder of its unpacked libraries: see scripts/cross.sh.
set(CROSS_ARCH "$ENV{CROSS_ARCH}" CACHE STRING "aarch64 or x86_64")
set(CROSS_SYSROOT "$ENV{CROSS_SYSROOT}" CACHE PATH "Where that architecture's libraries are")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CROSS_ARCH CROSS_SYSROOT)

set(triple "${CROSS_ARCH}-linux-gnu")
set(libraries "${CROSS_SYSROOT}/usr/lib/${triple}")

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR "${CROSS_ARCH}")
set(CMAKE_C_COMPILER "${triple}-gcc")
set(CMAKE_CXX_COMPILER "${triple}-g++")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${CROSS_SYSROOT}/usr/include")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${libraries} -Wl,-rpath-link,${libraries}")

set(CMAKE_FIND_ROOT_PATH "${CROSS_SYSROOT}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} "${libraries}/pkgconfig")
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${CROSS_SYSROOT}")

# "max" has dotprod and i8mm on Arm, and AVX2 on x86-64.
set(CMAKE_CROSSCOMPILING_EMULATOR "qemu-${CROSS_ARCH}" -cpu max -L "/usr/${triple}" -E
                                  "LD_LIBRARY_PATH=${libraries}:/usr/${triple}/lib")
