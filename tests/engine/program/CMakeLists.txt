tilewire_test(
  program_test
  SOURCES conv_transpose_test.cc encoder_test.cc every_op_test.cc lengths_test.cc op_reference_test.cc plan_test.cc
          random_graph_test.cc rows_test.cc test_graph.cc
  LIBS tilewire::program tilewire::test_support)
set_source_files_properties(
  op_reference_test.cc PROPERTIES COMPILE_DEFINITIONS
                                  TILEWIRE_OP_REFERENCE="${PROJECT_SOURCE_DIR}/docs/ops.md")
