include(headers.cmake)
if(NOT cuda_include)
    gputape_left_out("the CUDA back end"
                     "no CUPTI headers of CUDA 12 or later (make nvidia-headers fetches them)")
    return()
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${cuda_include})

# For the examples and benchmarks. It is linked by name, so that they never run against a stub.
find_library(CUDA_DRIVER_LIBRARY NAMES libcuda.so.1 cuda HINTS ${cuda_roots}
             PATH_SUFFIXES lib64/stubs lib/stubs)
if(CUDA_DRIVER_LIBRARY)
    cmake_path(GET CUDA_DRIVER_LIBRARY PARENT_PATH folder)
    cmake_path(GET CUDA_DRIVER_LIBRARY FILENAME file)
    add_library(cuda_driver INTERFACE)
    target_link_libraries(cuda_driver INTERFACE cuda_headers -L${folder} -l:${file})
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c driver/*.c cupti/*.c light/*.c)
gputape_backend(cuda ${sources})
target_link_libraries(gputape-cuda PRIVATE cuda_headers)
include(cupti/counters/counters.cmake)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(gputape-cuda PRIVATE -mtls-dialect=gnu2 -fno-plt)
    # A launch passes through a dozen files, whose code is cold again by the next.
    set_property(TARGET gputape-cuda PROPERTY INTERPROCEDURAL_OPTIMIZATION ON)
endif()

gputape_trials(cuda trials/cuda.c driver/library.c)
target_link_libraries(gputape-trials-cuda PRIVATE cuda_headers)

# The library that Proton loads in place of its own CUPTI names every function of these headers.
set(functions "")
file(GLOB headers ${cupti_folder}/cupti*.h)
foreach(header IN LISTS headers)
    file(STRINGS ${header} lines REGEX "CUPTIAPI +cupti[A-Za-z0-9_]+")
    string(REGEX MATCHALL "CUPTIAPI +cupti[A-Za-z0-9_]+" found "${lines}")
    list(TRANSFORM found REPLACE "CUPTIAPI +(.*)" "FORWARD(\\1)\n")
    list(APPEND functions ${found})
endforeach()
list(REMOVE_DUPLICATES functions)
list(JOIN functions "" functions)
file(CONFIGURE OUTPUT ${GPUTAPE_GENERATED_DIR}/cupti_functions.def CONTENT "${functions}")

add_library(gputape-proton MODULE cupti/proton/forward.c)
gputape_make_guest(gputape-proton)
# CMake does not link to a module, so it is named as a file.
add_dependencies(gputape-proton gputape-cuda)
target_link_libraries(gputape-proton PRIVATE -L${GPUTAPE_PRIVATE_DIR} -l:libgputape-cuda.so)
set_target_properties(gputape-proton PROPERTIES
    OUTPUT_NAME cupti LIBRARY_OUTPUT_DIRECTORY ${GPUTAPE_PRIVATE_DIR}/cupti)
gputape_search_path(gputape-proton ..)
install(TARGETS gputape-proton LIBRARY DESTINATION lib/gputape/cupti)
