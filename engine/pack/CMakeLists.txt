tilewire_library(
  pack
  SOURCES image_window.cc left_source.cc loop_nest.cc matrix.cc panel_source.cc patch_source.cc
          view_copy.cc
  PUBLIC tilewire::kernels tilewire::tensor)
