# Compiles each target's sources in groups, as one translation unit each. Most of a file's time goes
# to the headers and templates that all of them share, so this more than halves a cold build. Names
# in the unnamed namespaces of one target must therefore differ, which ./dev lint checks.
#
# A file that differs from the last commit is compiled alone, so that editing it takes seconds.
option(TILEWIRE_UNITY "Compile sources in groups" ON)
if(NOT TILEWIRE_UNITY)
  return()
endif()

set(group_size 20)
execute_process(COMMAND git diff --name-only --relative HEAD WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                OUTPUT_VARIABLE edited ERROR_QUIET)
string(REPLACE "\n" ";" edited "${edited}")

function(tilewire_unite target)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  # The files that protoc writes all use the same names.
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(FILTER sources EXCLUDE REGEX "\\.pb\\.cc$")
  if(NOT sources MATCHES ";")
    return()
  endif()
  set(count 0)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}")
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE name)
    math(EXPR group "${count} / ${group_size}")
    math(EXPR count "${count} + 1")
    if(NOT name IN_LIST edited)
      set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes each source of a group for a header that others might include. Clang blames callers
  # of std::stable_sort for a deprecated function inside libstdc++ 12.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
                                           $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
endfunction()

# That leaves out the kernels, which are object libraries and share few headers.
foreach(target IN LISTS TILEWIRE_TARGETS)
  get_target_property(type ${target} TYPE)
  if(type MATCHES "STATIC_LIBRARY|EXECUTABLE")
    tilewire_unite(${target})
  endif()
endforeach()
