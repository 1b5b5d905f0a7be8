# The settings that every target shares, and the function that declares a library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Without -ffp-contract=off, GCC fuses a multiply and an add on some targets and changes the bits.
add_compile_options(-ffp-contract=off -fno-semantic-interposition -Wall -Wextra
                    -Wno-missing-field-initializers)

find_program(CCACHE ccache)
if(CCACHE)
  # The base directory lets checkouts share objects; the sloppiness admits precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
                                  CCACHE_SLOPPINESS=pch_defines,time_macros "${CCACHE}")
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()

# Headers are included as "tilewire/<folder>/...", the same here as once they are installed.
# include/tilewire holds a link to each such folder.
set(TILEWIRE_INCLUDE_DIR "${PROJECT_SOURCE_DIR}/include")

# tilewire_library(<name> SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes tilewire::<name>.
function(tilewire_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(tilewire_${name} STATIC ${arg_SOURCES})
  add_library(tilewire::${name} ALIAS tilewire_${name})
  set_target_properties(tilewire_${name} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(tilewire_${name} PUBLIC "$<BUILD_INTERFACE:${TILEWIRE_INCLUDE_DIR}>")
  target_compile_features(tilewire_${name} PUBLIC cxx_std_20)
  target_link_libraries(tilewire_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# Appends the targets of a folder, and of those below it, to TILEWIRE_TARGETS.
function(tilewire_list_targets folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  list(APPEND TILEWIRE_TARGETS ${targets})
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    tilewire_list_targets("${child}")
  endforeach()
  return(PROPAGATE TILEWIRE_TARGETS)
endfunction()
