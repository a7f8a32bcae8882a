add_library(bench_stacks MODULE timer.c)
gputape_use_internals(bench_stacks)
target_link_libraries(bench_stacks PRIVATE gputape_runtime)
set_target_properties(bench_stacks PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

gputape_program(bench compiled_stacks compiled.c timer.c)
gputape_use_internals(bench-compiled_stacks)
target_link_libraries(bench-compiled_stacks PRIVATE gputape_runtime)
