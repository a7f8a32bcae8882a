# Sets `cuda_include` to the folders of NVIDIA's headers, or to nothing if any is missing. They come
# from GPUTAPE_CUDA_INCLUDE, a toolkit, or GPUTAPE_NVIDIA_HEADERS.
set(GPUTAPE_CUDA_INCLUDE "" CACHE STRING "Folders with cupti.h, cuda.h and crt/host_defines.h")

set(cuda_roots $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /opt/cuda ${GPUTAPE_NVIDIA_HEADERS})
set(cuda_include "")
foreach(header cupti.h cuda.h crt/host_defines.h)
    unset(cuda_folder)
    unset(cuda_folder CACHE)
    # Beside those already found comes first: headers of two releases do not go together.
    find_path(cuda_folder ${header} HINTS ${cuda_include} ${GPUTAPE_CUDA_INCLUDE} ${cuda_roots}
              PATH_SUFFIXES include extras/CUPTI/include)
    if(NOT cuda_folder)
        set(cuda_include "")
        break()
    endif()
    list(APPEND cuda_include ${cuda_folder})
endforeach()

if(cuda_include)
    list(GET cuda_include 0 cupti_folder)
    file(STRINGS ${cupti_folder}/cupti_version.h cupti_version REGEX "^#define CUPTI_API_VERSION")
    string(REGEX MATCH "[0-9]+" cupti_version "${cupti_version}")
    if(cupti_version LESS 18)
        set(cuda_include "")
    endif()
    list(REMOVE_DUPLICATES cuda_include)
endif()
