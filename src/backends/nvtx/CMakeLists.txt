# NVTX is only headers. They come with the CUDA toolkit, and in NVIDIA's nvidia-nvtx wheel.
set(places ${CMAKE_PREFIX_PATH} ${GPUTAPE_NVIDIA_HEADERS} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
set(folders include nvidia/cu13/include nvidia/nvtx/include)
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExtPayload.h HINTS ${places} PATH_SUFFIXES ${folders})
if(NOT NVTX_INCLUDE_DIR)
    gputape_left_out(NVTX "no nvtx3/nvToolsExtPayload.h (make nvidia-headers fetches it)")
    return()
endif()

gputape_sources(sources)
gputape_backend(nvtx ${sources})
target_include_directories(gputape-nvtx SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
target_compile_definitions(gputape-nvtx PRIVATE NVTX_NO_IMPL)
