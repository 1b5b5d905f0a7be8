tilewire_test(
  program_test
  SOURCES conv_transpose_test.cc encoder_test.cc every_op_test.cc joins_test.cc lengths_test.cc
          narrowing_test.cc op_reference_test.cc original_test.cc plan_test.cc positions_test.cc
          random_graph_test.cc rows_test.cc self_check_test.cc test_graph.cc
  LIBS tilewire::program tilewire::test_support)
target_link_options(program_test PRIVATE "LINKER:--wrap=_ZN8tilewire10KernelsForENS_3IsaE")
set_source_files_properties(
  op_reference_test.cc PROPERTIES COMPILE_DEFINITIONS
                                  TILEWIRE_OP_REFERENCE="${PROJECT_SOURCE_DIR}/docs/ops.md")
