tilewire_library(program
  SOURCES explain.cc fusion.cc lengths.cc order.cc plan.cc planner.cc rows.cc
          workspace.cc
  PUBLIC tilewire::ops)
