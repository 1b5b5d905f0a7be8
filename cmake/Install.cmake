# What `cmake --install` and CPack deliver: the component "runtime" is the server and the command,
# and "development" is tilewire::client and tilewire::engine with their headers. The root's
# pyproject.toml installs the component "wheel".
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Appends to `libraries` a target and those of ours that it links.
function(tilewire_collect target)
  list(APPEND libraries ${target})
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  string(REGEX MATCHALL "tilewire::[a-z_0-9]+" links "${links}")
  list(TRANSFORM links REPLACE "::" "_")
  foreach(link IN LISTS links)
    if(NOT link IN_LIST libraries)
      tilewire_collect(${link})
    endif()
  endforeach()
  return(PROPAGATE libraries)
endfunction()

set(libraries)
set(components engine)
set(headers "${CMAKE_INSTALL_INCLUDEDIR}/tilewire")
tilewire_collect(tilewire_engine)
install(DIRECTORY engine/ DESTINATION "${headers}/engine" COMPONENT development
        FILES_MATCHING PATTERN "*.h")

if(TILEWIRE_SERVICE)
  list(APPEND components client)
  tilewire_collect(tilewire_client)
  install(DIRECTORY client/cpp/ DESTINATION "${headers}/client" COMPONENT development
          FILES_MATCHING PATTERN "*.h" PATTERN internal EXCLUDE)
  install(DIRECTORY proto/tilewire DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" COMPONENT development)
  install(TARGETS tilewire-server tilewire COMPONENT runtime)
  install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/tilewire" COMPONENT runtime)
  # Debian's notices for the libraries that are all headers, and so become part of the programs.
  foreach(library libboost1.81-dev libboost1.83-dev libcli11-dev nlohmann-json3-dev)
    install(FILES /usr/share/doc/${library}/copyright RENAME copyright.${library}
            DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/tilewire" COMPONENT runtime OPTIONAL)
  endforeach()
  if(SKBUILD)
    install(TARGETS tilewire-server tilewire DESTINATION tilewire_programs COMPONENT wheel)
  endif()
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/tilewire")
install(TARGETS ${libraries} EXPORT tilewire-targets COMPONENT development
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT tilewire-targets NAMESPACE tilewire:: DESTINATION "${package}" COMPONENT development)
configure_file(cmake/tilewire-config.cmake.in tilewire-config.cmake @ONLY)
write_basic_package_version_file(tilewire-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/tilewire-config.cmake"
              "${PROJECT_BINARY_DIR}/tilewire-config-version.cmake"
        DESTINATION "${package}" COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME tilewire)
set(CPACK_PACKAGE_CONTACT "The Tilewire project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME tilewire)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The server and the command.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION math)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libtilewire-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The C++ client and engine, as static libraries.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
string(JOIN ", " CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS libabsl-dev libgrpc++-dev
       libprotobuf-dev libssl-dev libtbb-dev pkg-config)
include(CPack)
