tilewire_library(
  output
  SOURCES fixed_point_tanh.cc multiplier.cc names.cc
  PUBLIC tilewire::tensor)
