tilewire_test(
  tensor_test
  SOURCES numbers_test.cc view_test.cc
  LIBS tilewire::test_support)
