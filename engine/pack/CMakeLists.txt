tilewire_library(
  pack
  SOURCES loop_nest.cc view_copy.cc
  PUBLIC tilewire::kernels tilewire::tensor)
