# test_installed.py builds these against an installation. They are here for clang-tidy and editors.
add_library(packaging_consumers OBJECT EXCLUDE_FROM_ALL consumer/client.cc consumer/engine.cc)
target_include_directories(packaging_consumers PRIVATE "${TILEWIRE_INCLUDE_DIR}")
