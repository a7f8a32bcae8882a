find_path(VULKAN_INCLUDE_DIR vulkan/vk_layer.h)
if(VULKAN_INCLUDE_DIR)
    file(STRINGS ${VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h vulkan_1_3 REGEX "define VK_VERSION_1_3")
endif()
if(NOT vulkan_1_3)
    gputape_left_out(Vulkan "no Vulkan 1.3 headers (libvulkan-dev)")
    return()
endif()

include(struct_sizes.cmake)
vulkan_write_struct_sizes(${VULKAN_INCLUDE_DIR}/vulkan/vulkan_core.h
                          ${GPUTAPE_GENERATED_DIR}/vulkan_struct_sizes.inc)

file(GLOB sources CONFIGURE_DEPENDS *.c)
gputape_backend(vulkan ${sources})
target_include_directories(gputape-vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})
target_compile_definitions(gputape-vulkan PRIVATE VK_NO_PROTOTYPES)
include(CheckCCompilerFlag)
check_c_compiler_flag(-mtls-dialect=gnu2 HAVE_TLS_DESCRIPTORS)
if(HAVE_TLS_DESCRIPTORS)
    target_compile_options(gputape-vulkan PRIVATE -mtls-dialect=gnu2)
endif()

gputape_trials(vulkan trials/vulkan.c)
target_include_directories(gputape-trials-vulkan SYSTEM PRIVATE ${VULKAN_INCLUDE_DIR})

# The loader looks for vulkan/implicit_layer.d in each of XDG_DATA_DIRS.
configure_file(gputape.json ${GPUTAPE_PRIVATE_DIR}/vulkan/implicit_layer.d/gputape.json COPYONLY)
install(FILES gputape.json DESTINATION lib/gputape/vulkan/implicit_layer.d)

# It is preloaded into every recorded program, so it does without the runtime.
add_library(gputape-wgpu MODULE wgpu/labels.c)
gputape_make_guest(gputape-wgpu)
set_target_properties(gputape-wgpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${GPUTAPE_PRIVATE_DIR})
install(TARGETS gputape-wgpu LIBRARY DESTINATION lib/gputape)
