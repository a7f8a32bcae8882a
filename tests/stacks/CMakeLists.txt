if(NOT TARGET gputape-opencl)
    return()
endif()

set(with_lines -g -O2 -fno-optimize-sibling-calls)
gputape_program(tests native_stacks native_stacks.c)
target_compile_options(tests-native_stacks PRIVATE ${with_lines})
target_link_libraries(tests-native_stacks PRIVATE test_kernels ${CMAKE_DL_LIBS})

foreach(name first other)
    add_library(stacks_plugin_${name} MODULE plugin.c)
    target_compile_options(stacks_plugin_${name} PRIVATE ${with_lines} -DNAME=${name})
    target_link_libraries(stacks_plugin_${name} PRIVATE test_kernels)
endforeach()
add_library(stacks_sandbox MODULE sandbox.c)
add_library(stacks_spinner MODULE spinner.c)
gputape_use_internals(stacks_spinner)
target_link_libraries(stacks_spinner PRIVATE gputape_runtime)
set_target_properties(stacks_plugin_first stacks_plugin_other stacks_sandbox stacks_spinner PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

gputape_program(tests host_work host_work.c)
target_compile_options(tests-host_work PRIVATE ${with_lines} -fno-omit-frame-pointer)
target_link_libraries(tests-host_work PRIVATE test_kernels)

add_library(stacks_bare_proc MODULE bare_proc.c)
target_compile_definitions(stacks_bare_proc PRIVATE _GNU_SOURCE)
target_compile_options(stacks_bare_proc PRIVATE -U_FORTIFY_SOURCE)
set_target_properties(stacks_bare_proc PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
