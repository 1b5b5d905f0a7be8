# The `tilewire` command. Its .npy reader and load generator are libraries, for tests and benchmarks.
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

tilewire_library(
  npy
  SOURCES npy.cc
  PUBLIC tilewire::client)
tilewire_library(
  load_generator
  SOURCES load_generator.cc
  PUBLIC tilewire::client)

add_executable(
  tilewire
  arguments.cc
  compute_commands.cc
  load_command.cc
  main.cc
  op_options.cc
  operands.cc
  progress_bar.cc
  reports.cc
  run_command.cc
  server_commands.cc
  values.cc)
target_link_libraries(
  tilewire PRIVATE tilewire::converter tilewire::load_generator tilewire::npy absl::str_format
                   absl::time CLI11::CLI11 nlohmann_json::nlohmann_json)
# Nothing in these files is hot, and their libraries take long to optimize.
set_source_files_properties(arguments.cc compute_commands.cc server_commands.cc
                            PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(arguments.cc PROPERTIES COMPILE_DEFINITIONS
                                                    TILEWIRE_VERSION="${PROJECT_VERSION}")
