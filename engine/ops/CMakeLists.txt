tilewire_library(
  ops
  SOURCES cell_io.cc
          cell_operator.cc
          concat.cc
          copy.cc
          grid.cc
          materialize.cc
          tile_pack.cc
  PUBLIC tilewire::output tilewire::pack)
