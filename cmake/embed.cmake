# embed_text(TARGET NAME FILE) compiles FILE into TARGET as `const char NAME[]`, with a NUL at its end.
function(embed_text target name file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes ${bytes})
  file(CONFIGURE OUTPUT embedded/${name}.c CONTENT "const char @name@[] = {@bytes@0};\n" @ONLY)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.c)
endfunction()
