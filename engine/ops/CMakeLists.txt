tilewire_library(
  ops
  SOURCES binary.cc
          cell_io.cc
          cell_operator.cc
          concat.cc
          copy.cc
          dequantize.cc
          grid.cc
          layer_norm.cc
          materialize.cc
          pool.cc
          quantize.cc
          row_reader.cc
          scales.cc
          softmax.cc
          tile_pack.cc
          top_k.cc
          top_k_selector.cc
  PUBLIC tilewire::output tilewire::pack)
