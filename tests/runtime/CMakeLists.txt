add_library(fake_gpu STATIC fake_gpu.c)
gputape_use_internals(fake_gpu)
target_link_libraries(fake_gpu PUBLIC gputape_runtime)

foreach(program awkward churn first_scope metronome scenes tool_scenes tool_stress)
    gputape_program(tests ${program} ${program}.c)
    target_link_libraries(tests-${program} PRIVATE fake_gpu)
endforeach()
gputape_use_internals(tests-churn)
set_target_properties(tests-first_scope PROPERTIES ENABLE_EXPORTS ON)

# The same source as a tool of each awkward sort.
foreach(sort plain too_new declining failing stuck)
    add_library(tests-tool_${sort} MODULE probe_tool.c)
    target_compile_definitions(tests-tool_${sort} PRIVATE SORT="${sort}")
    target_link_libraries(tests-tool_${sort} PRIVATE gputape_runtime)
    set_target_properties(tests-tool_${sort} PROPERTIES
        OUTPUT_NAME tool_${sort} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()

add_custom_target(thread-tests DEPENDS gputape tests-tool_stress tests-scenes)
foreach(seed 1 2 3)
    add_test(NAME threads_tools_${seed}
             COMMAND gputape record -q -o /dev/null -- $<TARGET_FILE:tests-tool_stress> ${seed})
endforeach()
add_test(NAME threads_churn
         COMMAND gputape record -q -o /dev/null -- $<TARGET_FILE:tests-scenes> threads 200)
# A forked child of a program with threads starts threads here, as the tool API promises.
# What the threads that it left behind had allocated would count as leaks in it.
set_tests_properties(threads_tools_1 threads_tools_2 threads_tools_3 threads_churn PROPERTIES
    LABELS threads TIMEOUT 300
    ENVIRONMENT "TSAN_OPTIONS=die_after_fork=0:halt_on_error=1;ASAN_OPTIONS=detect_leaks=0")

add_library(false_ends MODULE false_ends.c)
set_target_properties(false_ends PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
