# This folder also builds alone, against an installed kldiv.
cmake_minimum_required(VERSION 3.22)
project(kldiv_examples LANGUAGES CXX)

if(NOT TARGET kldiv::kldiv)
  find_package(kldiv REQUIRED)
endif()

add_executable(quick_start quick_start.cpp)
target_link_libraries(quick_start PRIVATE kldiv::kldiv)

enable_testing()
add_test(NAME quick_start COMMAND quick_start WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/..)
set_tests_properties(quick_start PROPERTIES PASS_REGULAR_EXPRESSION "^0.223144\n.*\n0.482624\n$")
