# It stands in for malloc, as a sanitizer does too.
include(CheckSymbolExists)
check_symbol_exists(mallinfo2 malloc.h HAVE_MALLINFO2)
if(HAVE_MALLINFO2 AND NOT GPUTAPE_SANITIZE)
    gputape_program(tests short_of_memory short_of_memory.c)
    target_link_libraries(tests-short_of_memory PRIVATE gputape_reader)
endif()
