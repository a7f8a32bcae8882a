gputape_program(tests make_tape make_tape.c)
gputape_use_internals(tests-make_tape)
target_link_libraries(tests-make_tape PRIVATE gputape_writing)
