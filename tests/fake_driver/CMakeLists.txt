# Built without sanitizers, as the programs that users run are. Everything lands in tests/fake_driver/.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(fake_cuda SHARED fake_context.c fake_code.c fake_graph.c)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_link_options(fake_cuda PRIVATE -Wl,-Bsymbolic-functions)
target_link_libraries(fake_cuda PRIVATE Threads::Threads)

add_library(interposer MODULE interposer.c)
target_link_libraries(interposer PRIVATE ${CMAKE_DL_LIBS})

add_executable(linked_client linked_client.c)
target_link_libraries(linked_client PRIVATE fake_cuda ${CMAKE_DL_LIBS})

add_executable(starter starter.c)
