tilewire_library(
  ops
  SOURCES binary.cc
          cell_io.cc
          cell_operator.cc
          concat.cc
          conv.cc
          conv_channelwise.cc
          conv_transpose.cc
          conv_winograd.cc
          copy.cc
          dequantize.cc
          gemm_operator.cc
          grid.cc
          layer_norm.cc
          map.cc
          materialize.cc
          matmul.cc
          pool.cc
          product_types.cc
          quantize.cc
          row_reader.cc
          scales.cc
          softmax.cc
          tile_pack.cc
          top_k.cc
          top_k_selector.cc
  PUBLIC tilewire::gemm tilewire::output tilewire::pack)
