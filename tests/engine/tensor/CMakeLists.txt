tilewire_test(
  tensor_test
  SOURCES formula_test.cc numbers_test.cc view_test.cc
  LIBS tilewire::test_support)
