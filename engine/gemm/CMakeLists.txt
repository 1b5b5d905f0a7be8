tilewire_library(
  gemm
  SOURCES gemm.cc packed_right.cc partition.cc pipeline.cc result_writer.cc task.cc zero_points.cc
  PUBLIC tilewire::pack)
