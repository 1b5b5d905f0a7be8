tilewire_library(
  test_oracle
  SOURCES problem.cc random_problems.cc stages.cc sums.cc
  PUBLIC tilewire::test_support tilewire::ops)
