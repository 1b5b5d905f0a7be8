# The `tilewire` command. Its .npy reader and load generator are libraries, for tests and benchmarks.
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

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
  models_command.cc
  op_options.cc
  operands.cc
  progress_bar.cc
  reports.cc
  run_command.cc
  server_commands.cc
  tensor_files.cc
  values.cc)
target_link_libraries(
  tilewire PRIVATE tilewire::converter tilewire::load_generator tilewire::npy absl::str_format
                   absl::time CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::ZIP)
# Little here is hot, and the libraries take long to optimize.
target_compile_options(tilewire PRIVATE -O0)
set_source_files_properties(operands.cc PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties(arguments.cc PROPERTIES COMPILE_DEFINITIONS
                                                    TILEWIRE_VERSION="${PROJECT_VERSION}")
