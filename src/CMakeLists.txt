# The layers, lowest first, each with those that it may include besides theirs. docs/internals/architecture.md says
# what each is for.
include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/layers.cmake)

add_layer(base)
add_layer(wire base)
add_layer(os wire)
add_layer(unwind base)

# The core, which takes bytes and gives bytes: none of it can include `os`.
add_layer(formats base)
add_layer(gpu/sass base)
# GCC joins an instruction's halves in a vector by way of the stack, and that stalls every decoding.
target_compile_options(gpu_sass PRIVATE -fno-tree-slp-vectorize)
add_layer(gpu/analysis formats gpu/sass wire)
add_layer(gpu/rewrite gpu/analysis)
add_layer(host/analysis formats unwind)
add_layer(host/rules host/analysis)
add_layer(host/twin host/rules wire)

add_layer(model gpu/rewrite host/twin os)
add_layer(evidence model)
add_layer(result model)
add_layer(report result)
add_layer(verify evidence result)
# Vector copies of a party that was just written would stall replay too.
target_compile_options(verify PRIVATE -fno-tree-slp-vectorize)

add_layer(prepare model)
add_layer(scan result)
add_layer(harden report scan)
add_layer(link evidence result)
add_layer(gate result)
add_layer(serve link report verify)
add_layer(agent gate link prepare verify)

target_include_directories(serve SYSTEM PRIVATE ${LIBPQ_HEADERS})
embed_text(report page_style ${CMAKE_CURRENT_SOURCE_DIR}/report/html/style.css)
embed_text(report page_scan_script ${CMAKE_CURRENT_SOURCE_DIR}/report/html/scan.js)

# All the layers, for the command and the tests.
add_library(warpguard_core INTERFACE)
target_link_libraries(warpguard_core INTERFACE agent harden serve)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(warpguard ${cli_sources})
show_folder(warpguard PRIVATE cli)
target_link_libraries(warpguard PRIVATE warpguard_core)

add_subdirectory(runtime)
add_subdirectory(api)
