# tilewire_link_grpc_statically(<executable>) links gRPC, protobuf and Abseil into a program.
#
# A small call passes through dozens of their shared libraries, and the indirect calls between those
# are a sixth of the server's time for it.
option(TILEWIRE_STATIC_GRPC "Link gRPC, protobuf and Abseil into the server" ON)

function(tilewire_link_grpc_statically target)
  # Only mold takes archives in any order, which lets these stand before the shared libraries.
  if(NOT TILEWIRE_STATIC_GRPC OR NOT MOLD OR TILEWIRE_SANITIZE)
    return()
  endif()
  # An archive from anywhere else would not match the headers.
  get_target_property(libraries PkgConfig::GRPC INTERFACE_LINK_LIBRARIES)
  list(GET libraries 0 shared)
  cmake_path(GET shared PARENT_PATH folder)
  find_library(GRPC_ARCHIVE libgrpc.a PATHS "${folder}" NO_DEFAULT_PATH)
  if(NOT GRPC_ARCHIVE)
    message(STATUS "There is no libgrpc.a, so ${target} uses gRPC's shared libraries")
    return()
  endif()
  set(archives grpc++ grpc gpr upb address_sorting protobuf)
  list(TRANSFORM archives REPLACE ".+" "${folder}/lib\\0.a")
  file(GLOB abseil "${folder}/libabsl_*.a")
  target_link_options(${target} PRIVATE ${archives} ${abseil} LINKER:--as-needed,--gc-sections)
  target_link_libraries(${target} PRIVATE ssl crypto z re2 cares)
  include(GNUInstallDirs)
  foreach(library grpc protobuf absl)
    install(FILES /usr/share/doc/lib${library}-dev/copyright
            DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewire"
            RENAME copyright.${library} COMPONENT runtime OPTIONAL)
  endforeach()
endfunction()
