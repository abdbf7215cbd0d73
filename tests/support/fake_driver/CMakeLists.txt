# Built without sanitizers, as the programs that users run are. Everything lands in the build's tests/fake_driver/.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
include_directories(.)

add_library(fake_calls OBJECT fake_context.c fake_code.c fake_graph.c fake_memory.c fake_stream.c
            fake_attribute.c fake_work.c fake_lookup.c fake_stack.c fake_elf.c fake_residence.c
            ${PROJECT_SOURCE_DIR}/src/runtime/dynamic.c ${PROJECT_SOURCE_DIR}/src/runtime/readings/sum.c)
set_target_properties(fake_calls PROPERTIES POSITION_INDEPENDENT_CODE ON)

function(add_driver name version)
  add_library(${name} SHARED fake_version.c)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  target_compile_definitions(${name} PRIVATE FAKE_VERSION=${version})
  target_link_options(${name} PRIVATE -Wl,-Bsymbolic-functions)
  target_link_libraries(${name} PRIVATE fake_calls Threads::Threads)
endfunction()
add_driver(fake_cuda DRIVER_KNOWN_VERSION)

# Older drivers, each in a folder named for its number. They do not export the calls that came later.
function(add_older_driver number version)
  add_driver(fake_cuda_${number} ${version})
  file(CONFIGURE OUTPUT ${number}.map CONTENT "{ local: ${ARGN}; };\n")
  set(map ${CMAKE_CURRENT_BINARY_DIR}/${number}.map)
  set_target_properties(fake_cuda_${number} PROPERTIES LINK_DEPENDS ${map}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${number})
  target_link_options(fake_cuda_${number} PRIVATE -Wl,--version-script=${map})
endfunction()
set(after_550 cuKernelGetLibrary cuCtxRecordEvent cuCtxSynchronize_v2 cuGraphAddNode_v* cuGraphNodeSetParams_v2
    cuStreamBeginRecapture* cuStream*CaptureToCig cuLaunchNovelty)
set(after_545 ${after_550} cu*GreenCtx*)
set(after_535 ${after_545} cuFuncGetName cuKernelGetName cuGraphNodeGetDependencies_v2)
add_older_driver(550 12040 ${after_550})
add_older_driver(545 12030 ${after_545})
add_older_driver(535 12020 ${after_535})

add_library(fake_clock MODULE programs/fake_clock.c)
target_link_libraries(fake_clock PRIVATE Threads::Threads)

add_library(interposer MODULE programs/interposer.c)
target_link_libraries(interposer PRIVATE ${CMAKE_DL_LIBS})

add_executable(linked_client programs/linked_client.c)
target_link_libraries(linked_client PRIVATE fake_cuda ${CMAKE_DL_LIBS})

# Libraries that share a GPU, one for each way to find the driver, and a program to use them with.
foreach(way BY_NEXT BY_HANDLE BY_TABLES DLSYM_BY_NEXT DLSYM_FROM_LIBC DLSYM_BY_TABLES)
  string(TOLOWER sharer_${way} name)
  add_library(${name} MODULE programs/sharer.c ${PROJECT_SOURCE_DIR}/src/runtime/dynamic.c)
  target_compile_definitions(${name} PRIVATE ${way})
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
target_link_options(sharer_by_handle PRIVATE -Wl,--hash-style=sysv)
add_executable(tenant programs/tenant.c)
target_link_libraries(tenant PRIVATE fake_cuda ${CMAKE_DL_LIBS})
# At a fixed address, a program's hash table is empty, or also holds the imports whose addresses are taken.
foreach(name novel_tenant fixed_novel_tenant bare_novel_tenant)
  add_executable(${name} programs/tenant.c)
  target_compile_definitions(${name} PRIVATE NOVEL)
  target_link_libraries(${name} PRIVATE fake_cuda ${CMAKE_DL_LIBS})
endforeach()
target_compile_options(fixed_novel_tenant PRIVATE -fno-pie)
target_compile_options(bare_novel_tenant PRIVATE -fPIC -fno-plt)
target_link_options(fixed_novel_tenant PRIVATE -no-pie)
target_link_options(bare_novel_tenant PRIVATE -no-pie)

add_executable(starter programs/starter.c)
add_executable(old_client programs/old_client.c)
target_link_libraries(old_client PRIVATE ${CMAKE_DL_LIBS})

add_executable(repeater programs/repeater.c)
target_link_libraries(repeater PRIVATE fake_cuda Threads::Threads)

# A program and a library that launch from many places. The library is built twice, with different code.
add_executable(launcher programs/launcher.c)
target_link_libraries(launcher PRIVATE fake_cuda Threads::Threads ${CMAKE_DL_LIBS})
add_executable(early_launcher programs/launcher.c programs/early.c)
target_link_libraries(early_launcher PRIVATE fake_cuda Threads::Threads ${CMAKE_DL_LIBS})
foreach(name plugin other_plugin)
  add_library(${name} MODULE programs/plugin.c)
  target_link_libraries(${name} PRIVATE fake_cuda)
endforeach()
target_compile_definitions(plugin PRIVATE FRAME_SIZE=256)
target_compile_definitions(other_plugin PRIVATE FRAME_SIZE=512)

# A program and a library that use no GPU, each also in another build; and programs that cannot be traced.
foreach(name host_program other_host_program)
  add_executable(${name} programs/host_program.c)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_compile_definitions(other_host_program PRIVATE GREETING="howdy")
add_library(host_library MODULE programs/host_library.c)
add_library(other_host_library MODULE programs/host_library.c)
target_compile_definitions(host_library PRIVATE ADDED=1)
target_compile_definitions(other_host_library PRIVATE ADDED=2)
add_executable(static_program programs/static_program.c)
target_link_options(static_program PRIVATE -static)

# For the host's tracer. The second of each pair runs before it can be traced.
add_executable(tracee programs/tracee.c)
add_executable(tracee_early programs/tracee.c)
target_compile_definitions(tracee_early PRIVATE EARLY)
add_library(tracee_library MODULE programs/tracee_library.c)
add_library(tracee_unannounced MODULE programs/tracee_library.c)
target_link_options(tracee_unannounced PRIVATE -nostartfiles)
