tilewire_library(
  output
  SOURCES multiplier.cc names.cc
  PUBLIC tilewire::tensor)
