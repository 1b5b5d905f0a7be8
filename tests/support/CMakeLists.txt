tilewire_library(
  test_support
  SOURCES array.cc guarded_buffer.cc run.cc tensors.cc
  PUBLIC tilewire::tensor tilewire::runtime GTest::gtest)
