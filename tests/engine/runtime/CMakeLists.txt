tilewire_test(
  runtime_test
  SOURCES resources_test.cc runtime_test.cc
  LIBS tilewire::runtime
  LABELS threads)
