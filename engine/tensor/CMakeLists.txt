tilewire_library(
  tensor
  SOURCES dtype.cc
  PUBLIC absl::inlined_vector absl::span absl::status absl::statusor absl::strings)
