tilewire_test(
  wire_test
  SOURCES codec_test.cc conversion_test.cc
  LIBS tilewire::slices tilewire::test_support tilewire::wire)
