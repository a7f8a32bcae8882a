# Adds counters and PC sampling to the back end, or with older headers a note that says why not.
include(CheckCSourceCompiles)

# cupti_profiler_host.h includes <string> and uses none of it.
set(cupti_shims ${GPUTAPE_GENERATED_DIR}/cupti-shims)
file(CONFIGURE OUTPUT ${cupti_shims}/string CONTENT "")
target_include_directories(cuda_headers SYSTEM INTERFACE ${cupti_shims})

set(CMAKE_REQUIRED_INCLUDES ${cuda_include} ${cupti_shims})
set(CMAKE_REQUIRED_QUIET ON)
check_c_source_compiles("
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
int main(void) { return 0; }" HAVE_CUPTI_COUNTERS)

set(counter_sources ${CMAKE_CURRENT_LIST_DIR}/absent.c)
if(HAVE_CUPTI_COUNTERS)
    file(GLOB counter_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
    list(REMOVE_ITEM counter_sources ${CMAKE_CURRENT_LIST_DIR}/absent.c)
else()
    gputape_left_out("CUDA's counters and PC sampling" "CUPTI's headers are older than CUDA 12.6")
endif()
target_sources(gputape-cuda PRIVATE ${counter_sources})
