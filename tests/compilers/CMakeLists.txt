# For each compiler, fixtures/compilers/clang-N/dowse is dowse with the BPF runtime as that compiler builds it, and
# `functions` beside it lists what that runtime defines.
set(DOWSE_OTHER_CLANGS clang-19 CACHE STRING "Compilers besides DOWSE_CLANG whose BPF runtime is tested")

add_library(compilers-main OBJECT ${PROJECT_SOURCE_DIR}/src/command/cli/main.c record_loads.c)
target_link_libraries(compilers-main PUBLIC dowse-core)

foreach(clang IN LISTS DOWSE_CLANG DOWSE_OTHER_CLANGS)
  execute_process(COMMAND ${clang} -dumpversion OUTPUT_VARIABLE version)
  if(NOT version MATCHES "^([0-9]+)")
    message(FATAL_ERROR "The tests need ${clang}. On Debian or Ubuntu, `make tests` installs it.")
  endif()
  set(name clang-${CMAKE_MATCH_1})
  if(TARGET dowse-${name})
    continue()
  endif()

  set(here ${CMAKE_CURRENT_BINARY_DIR}/${name})
  set(out ${PROJECT_BINARY_DIR}/fixtures/compilers/${name})
  dowse_bpf_objects(${clang} ${here} objects)
  dowse_embedded_source(bpf ${here}/embedded.c ${objects})
  # With the list defined here, the linker has no reason to take dowse-core's.
  add_executable(dowse-${name} ${here}/embedded.c)
  target_link_libraries(dowse-${name} PRIVATE compilers-main)
  target_link_options(dowse-${name} PRIVATE -s -Wl,--wrap=bpf_prog_load)
  set_target_properties(dowse-${name} PROPERTIES OUTPUT_NAME dowse RUNTIME_OUTPUT_DIRECTORY ${out})
  add_custom_command(TARGET dowse-${name} POST_BUILD
    COMMAND ${CMAKE_NM} --defined-only --format=sysv ${objects} > ${out}/functions VERBATIM)
endforeach()

dowse_fixture(compilers-tasks tasks.c)
