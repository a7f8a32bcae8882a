find_library(OPENCL_LIBRARY OpenCL)
if(NOT OPENCL_LIBRARY OR NOT TARGET gputape-opencl)
    return()
endif()

add_library(test_kernels SHARED kernels.c)
gputape_use_internals(test_kernels)
target_include_directories(test_kernels INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(test_kernels PRIVATE ${OPENCL_LIBRARY} Threads::Threads)
set_target_properties(test_kernels PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

gputape_program(tests launch_kernels launch_kernels.c)
target_link_libraries(tests-launch_kernels PRIVATE test_kernels)

gputape_program(tests opencl_scenes scenes.c)
gputape_use_internals(tests-opencl_scenes)
target_link_libraries(tests-opencl_scenes PRIVATE ${OPENCL_LIBRARY})

gputape_program(tests opencl_from_inside from_inside.c)
gputape_use_internals(tests-opencl_from_inside)
target_link_libraries(tests-opencl_from_inside PRIVATE gputape_runtime ${OPENCL_LIBRARY})

gputape_program(tests opencl_extensions extensions.c)
gputape_use_internals(tests-opencl_extensions)
target_link_libraries(tests-opencl_extensions PRIVATE ${OPENCL_LIBRARY})

foreach(name clock_layer unified_layer faulty_driver watching_tool)
    add_library(opencl_${name} MODULE ${name}.c)
    gputape_use_internals(opencl_${name})
    set_target_properties(opencl_${name} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
target_link_libraries(opencl_watching_tool PRIVATE gputape_runtime)

gputape_program(tests opencl_order order.c)
target_link_libraries(tests-opencl_order PRIVATE ${OPENCL_LIBRARY})
