tilewire_library(
  output
  SOURCES fixed_point_tanh.cc multiplier.cc names.cc stage_facts.cc
  PUBLIC tilewire::tensor)
