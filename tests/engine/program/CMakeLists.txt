tilewire_test(
  program_test
  SOURCES conv_transpose_test.cc plan_test.cc random_graph_test.cc rows_test.cc test_graph.cc
  LIBS tilewire::program tilewire::test_support)
