cmake_minimum_required(VERSION 3.20)
project(gputape VERSION 0.1.0 LANGUAGES C)
set(GPUTAPE_DATE 2026-12-25) # of this version, for the manual page

option(GPUTAPE_WERROR "Treat warnings as errors" OFF)
option(GPUTAPE_EXTRAS "Build the tests, benchmarks and examples" ON)
option(GPUTAPE_REQUIRE_ALL "Fail rather than leave a part out" OFF)
option(GPUTAPE_FUZZ "Build the fuzzers, as scripts/fuzz does" OFF)
set(GPUTAPE_NVIDIA_HEADERS "" CACHE PATH "The folder nvidia/cu13 of wheels, for want of a toolkit")
set(GPUTAPE_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

include(cmake/Libraries.cmake)
include(cmake/Flags.cmake)
include(cmake/Targets.cmake)

add_subdirectory(src)
add_subdirectory(python)
include(cmake/Install.cmake)
if(GPUTAPE_EXTRAS)
    enable_testing()
    gputape_add_folders(examples)
    gputape_add_folders(tests)
    gputape_add_folders(bench)
endif()

gputape_report_left_out()
