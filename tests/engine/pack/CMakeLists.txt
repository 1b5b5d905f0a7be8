tilewire_test(
  view_copy_test
  SOURCES eager_steps.cc view_copy_test.cc
  LIBS tilewire::pack tilewire::test_support)
