tilewire_test(
  server_state_test
  SOURCES exposure_test.cc memory_test.cc open_calls_test.cc scheduler_test.cc store_test.cc
  LIBS tilewire::server_state
  LABELS threads)

tilewire_library(server_harness SOURCES harness.cc PUBLIC tilewire::server_service)
tilewire_test(
  server_service_test
  SOURCES batch_test.cc length_groups_test.cc request_test.cc
  LIBS tilewire::server_harness
  LABELS threads)
