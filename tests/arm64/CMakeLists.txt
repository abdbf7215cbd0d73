# What runs a cross-built tree of processes under qemu-user, with no binfmt_misc. See emulation.h.
set(here ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${here})
find_program(NATIVE_CC cc REQUIRED)
find_program(QEMU qemu-aarch64 REQUIRED)
set(definitions -DEMULATION_FOLDER="${here}" -DQEMU="${QEMU}")

add_library(in_guest MODULE in_guest.c)
target_compile_options(in_guest PRIVATE ${definitions})

# qemu looks for each absolute path here first.
file(MAKE_DIRECTORY ${here}/root/usr)
foreach(folder bin lib usr/bin usr/lib)
  file(CREATE_LINK ${CMAKE_SYSROOT}/${folder} ${here}/root/${folder} SYMBOLIC)
endforeach()

get_directory_property(options COMPILE_OPTIONS)
function(build_natively output source)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} emulation.h VERBATIM
                     COMMAND ${NATIVE_CC} -O2 -D_GNU_SOURCE ${options} ${definitions} ${ARGN}
                             ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output})
endfunction()
build_natively(emulate emulate.c -static)
build_natively(libin_qemu.so in_qemu.c -shared -fPIC)
add_custom_target(emulation ALL DEPENDS emulate libin_qemu.so)
