tilewire_library(
  gemm
  SOURCES gemm.cc number_list.cc packed_right.cc partition.cc pipeline.cc result_writer.cc
          stage_lists.cc task.cc zero_points.cc
  PUBLIC tilewire::pack)
