# test_installed.py builds these against an installation. They are here for clang-tidy and editors.
foreach(name client engine)
  add_library(packaging_${name}_consumer OBJECT EXCLUDE_FROM_ALL consumer/${name}.cc)
  target_include_directories(packaging_${name}_consumer PRIVATE "${TILEWIRE_INCLUDE_DIR}")
endforeach()
