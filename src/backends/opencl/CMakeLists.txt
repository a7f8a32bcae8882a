find_path(OPENCL_INCLUDE_DIR CL/cl_icd.h)
if(NOT OPENCL_INCLUDE_DIR)
    gputape_left_out(OpenCL "CL/cl_icd.h was not found (Debian: ocl-icd-opencl-dev)")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
gputape_backend(opencl ${sources})
target_include_directories(gputape-opencl SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

gputape_trials(opencl trials/opencl.c)
target_include_directories(gputape-trials-opencl SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

add_library(gputape-opencl-preload MODULE preload/loader_watch.c)
gputape_make_guest(gputape-opencl-preload)
set_target_properties(gputape-opencl-preload PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${GPUTAPE_PRIVATE_DIR})
install(TARGETS gputape-opencl-preload LIBRARY DESTINATION lib/gputape)
