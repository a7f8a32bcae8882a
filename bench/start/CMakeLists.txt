gputape_program(bench first_scope first_scope.c)
target_link_libraries(bench-first_scope PRIVATE gputape_runtime)
