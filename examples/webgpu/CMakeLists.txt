set(GPUTAPE_WGPU "" CACHE PATH "An installation of wgpu-native")
find_path(WGPU_INCLUDE_DIR wgpu.h HINTS ${GPUTAPE_WGPU}/include PATH_SUFFIXES webgpu)
find_library(WGPU_LIBRARY wgpu_native HINTS ${GPUTAPE_WGPU}/lib)
if(NOT WGPU_INCLUDE_DIR OR NOT WGPU_LIBRARY)
    return()
endif()

# The library has no SONAME. Linking a link to it keeps its folder's other libraries off the path.
set(wgpu_dir ${PROJECT_BINARY_DIR}/examples/wgpu)
file(MAKE_DIRECTORY ${wgpu_dir})
file(CREATE_LINK ${WGPU_LIBRARY} ${wgpu_dir}/libwgpu_native.so SYMBOLIC)
add_library(wgpu_native SHARED IMPORTED GLOBAL)
set_target_properties(wgpu_native PROPERTIES IMPORTED_NO_SONAME ON
    IMPORTED_LOCATION ${wgpu_dir}/libwgpu_native.so INTERFACE_INCLUDE_DIRECTORIES ${WGPU_INCLUDE_DIR})

# The same program with its own timing, and with that compiled away.
foreach(name webgpu_passes webgpu_passes_plain)
    gputape_program(examples ${name} passes.c setup.c)
    target_include_directories(examples-${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(examples-${name} PRIVATE wgpu_native)
endforeach()
target_link_libraries(examples-webgpu_passes PRIVATE gputape_runtime)
target_compile_definitions(examples-webgpu_passes_plain PRIVATE GPUTAPE_DISABLE)
