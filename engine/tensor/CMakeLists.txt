tilewire_library(
  tensor
  SOURCES blocks.cc dtype.cc float16.cc formula.cc index_expression.cc scalar.cc shape.cc tensor.cc
          view.cc view_formulas.cc view_steps.cc view_tiling.cc window.cc
  PUBLIC absl::inlined_vector absl::span absl::status absl::statusor absl::strings)
