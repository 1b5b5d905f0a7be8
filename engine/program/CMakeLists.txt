tilewire_library(program
  SOURCES explain.cc fusion.cc joins.cc lengths.cc masks.cc narrowing.cc order.cc plan.cc
          planner.cc position_views.cc positions.cc rows.cc self_check.cc workspace.cc
  PUBLIC tilewire::ops)
