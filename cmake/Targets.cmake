# The kinds of target that this project builds. The build folder is laid out as an installation.

set(GPUTAPE_PRIVATE_DIR ${PROJECT_BINARY_DIR}/lib/gputape)
set(GPUTAPE_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
# A wheel's prefix is inside site-packages, where neither man nor a shell would look.
set(GPUTAPE_SHARE share)
if(SKBUILD)
    set(GPUTAPE_SHARE ${SKBUILD_DATA_DIR}/share)
endif()

function(gputape_add_folders parent)
    file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
    foreach(list IN LISTS lists)
        get_filename_component(folder ${list} DIRECTORY)
        add_subdirectory(${folder})
    endforeach()
endfunction()

# Sets `variable` to the C files in this folder and below.
macro(gputape_sources variable)
    file(GLOB_RECURSE ${variable} CONFIGURE_DEPENDS *.c)
endmacro()

# Includes each extra.cmake below this folder, where a part adds its own libraries and flags.
macro(gputape_include_extras)
    file(GLOB_RECURSE extras CONFIGURE_DEPENDS extra.cmake)
    foreach(extra IN LISTS extras)
        include(${extra})
    endforeach()
endmacro()

# Lets a target include our own headers. They are found by quotes only, so that none can hide a
# system header.
function(gputape_use_internals target)
    target_compile_options(${target} PRIVATE -iquote${PROJECT_SOURCE_DIR}/src)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include
                               ${GPUTAPE_GENERATED_DIR})
endfunction()

# gputape_layer(NAME LIBRARY...): this folder as the static library gputape_NAME.
function(gputape_layer name)
    gputape_sources(sources)
    add_library(gputape_${name} STATIC ${sources})
    gputape_use_internals(gputape_${name})
    target_link_libraries(gputape_${name} PUBLIC ${ARGN})
    gputape_include_extras()
endfunction()

# For code that writes a struct's fields and soon reads them back. Paired into vectors, those reads
# wait for the cache instead of taking the value from the store.
function(gputape_tune_for_rows target)
    target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)
endfunction()

# Makes a shared library fit to enter a traced process.
function(gputape_make_guest target)
    gputape_use_internals(${target})
    target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
    # Threads and exit handlers of ours may outlive a dlclose.
    target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--as-needed)
    if(NOT GPUTAPE_SANITIZE)
        target_link_options(${target} PRIVATE LINKER:-z,defs)
    endif()
endfunction()

# Makes a shared library lib/libNAME.so, with the exports in cmake/PART.map. Installed, it is the
# target gputape::PART. The name has no version, since no release may break an earlier one's users.
function(gputape_make_public target name part)
    set(map ${PROJECT_SOURCE_DIR}/cmake/${part}.map)
    target_link_options(${target} PRIVATE LINKER:--version-script=${map})
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} EXPORT_NAME ${part}
        LINK_DEPENDS ${map} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
    install(TARGETS ${target} EXPORT gputape LIBRARY DESTINATION lib INCLUDES DESTINATION include)
endfunction()

# The same path in the build and once installed. With two, CMake would pad the first with an empty
# entry, which makes the loader search the program's working folder.
function(gputape_search_path target folder)
    set_target_properties(${target} PROPERTIES
        INSTALL_RPATH "$ORIGIN/${folder}" BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# gputape_backend(NAME SOURCE...): lib/gputape/libgputape-NAME.so, as the target gputape-NAME.
function(gputape_backend name)
    add_library(gputape-${name} MODULE ${ARGN})
    gputape_make_guest(gputape-${name})
    target_link_libraries(gputape-${name} PRIVATE gputape_runtime)
    set_target_properties(gputape-${name} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${GPUTAPE_PRIVATE_DIR})
    gputape_search_path(gputape-${name} ..)
    install(TARGETS gputape-${name} LIBRARY DESTINATION lib/gputape)
endfunction()

# gputape_trials(API SOURCE...): lib/gputape/gputape-trials-API, which `gputape calibrate` times.
function(gputape_trials api)
    set(target gputape-trials-${api})
    add_executable(${target} ${PROJECT_SOURCE_DIR}/src/backends/trials/rounds.c ${ARGN})
    gputape_use_internals(${target})
    target_link_libraries(${target} PRIVATE gputape_runtime ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GPUTAPE_PRIVATE_DIR})
    gputape_search_path(${target} ..)
    install(TARGETS ${target} RUNTIME DESTINATION lib/gputape)
endfunction()

# gputape_program(FOLDER NAME SOURCE...): build/FOLDER/NAME, as the target FOLDER-NAME.
function(gputape_program folder name)
    add_executable(${folder}-${name} ${ARGN})
    target_link_libraries(${folder}-${name} PRIVATE Threads::Threads)
    set_target_properties(${folder}-${name} PROPERTIES
        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()

# gputape_unit_test(NAME SOURCE...): a cmocka program that ctest runs, as the target tests-NAME.
# The target `unit-tests` builds them all. The caller checks CMOCKA_LIBRARY.
find_library(CMOCKA_LIBRARY cmocka)
add_custom_target(unit-tests)
function(gputape_unit_test name)
    gputape_program(tests ${name} ${ARGN})
    gputape_use_internals(tests-${name})
    target_link_libraries(tests-${name} PRIVATE ${CMOCKA_LIBRARY})
    add_dependencies(unit-tests tests-${name})
    add_test(NAME ${name} COMMAND tests-${name})
endfunction()

# Adds `const struct TYPE *const TYPEs[]` to a target: TYPE_<name> for each <name>.c in a folder.
function(gputape_registry target type folder)
    file(GLOB members CONFIGURE_DEPENDS ${folder}/*.c)
    set(declarations "struct ${type};\n")
    set(entries "")
    foreach(member IN LISTS members)
        get_filename_component(name ${member} NAME_WE)
        string(APPEND declarations "extern const struct ${type} ${type}_${name};\n")
        string(APPEND entries "&${type}_${name}, ")
    endforeach()
    file(CONFIGURE OUTPUT ${GPUTAPE_GENERATED_DIR}/${type}s.c
         CONTENT "${declarations}const struct ${type} *const ${type}s[] = {${entries}0};\n")
    target_sources(${target} PRIVATE ${GPUTAPE_GENERATED_DIR}/${type}s.c)
endfunction()

function(gputape_left_out what why)
    set_property(GLOBAL APPEND PROPERTY gputape_left_out "${what}: ${why}")
endfunction()

function(gputape_report_left_out)
    get_property(parts GLOBAL PROPERTY gputape_left_out)
    foreach(part IN LISTS parts)
        message(STATUS "Left out ${part}")
    endforeach()
    if(parts AND GPUTAPE_REQUIRE_ALL)
        message(FATAL_ERROR "GPUTAPE_REQUIRE_ALL is on, and the parts above were left out")
    endif()
endfunction()
