tilewire_library(
  pack
  SOURCES image_window.cc left_source.cc loop_nest.cc matrix.cc panel_source.cc patch_source.cc
          view_copy.cc
  PUBLIC tilewire::kernels tilewire::tensor)
# Its tables of addresses are worth vectorizing, which GCC 12 does only at this level.
set_source_files_properties(image_window.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
