# Too much arithmetic for an emulator or a sanitizer.
tilewire_test(
  large_test
  SOURCES large_test.cc
  LIBS tilewire::test_oracle)
