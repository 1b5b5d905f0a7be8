# A user's project, which test_installed.py builds outside the checkout for one COMPONENT.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

find_package(tilewire 0.1 REQUIRED COMPONENTS ${COMPONENT})
add_executable(consumer ${COMPONENT}.cc)
target_link_libraries(consumer PRIVATE tilewire::${COMPONENT})
