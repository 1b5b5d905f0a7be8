# Each op, or family of ops, has a folder. common/ holds what several of them use.
file(GLOB sources CONFIGURE_DEPENDS */*.cc)
tilewire_library(
  ops
  SOURCES ${sources}
  PUBLIC tilewire::gemm tilewire::output tilewire::pack)
