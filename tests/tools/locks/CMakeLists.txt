dowse_fixture(locks-contend contend.c)
dowse_fixture(locks-convoy convoy.c)
dowse_fixture(locks-deadlock deadlock.c)
dowse_fixture(locks-storm storm.c)

# The rest are for tests that run only here.
if(CMAKE_CROSSCOMPILING)
  return()
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(out ${PROJECT_BINARY_DIR}/fixtures)
add_custom_command(OUTPUT ${out}/locks-contend-cpp
  COMMAND g++ -std=c++20 -O2 -g -pthread ${here}/contend.cpp -o ${out}/locks-contend-cpp
  DEPENDS contend.cpp contend.h VERBATIM)
set(built ${out}/locks-contend-cpp)

find_program(LOCKS_CARGO cargo HINTS $ENV{HOME}/.cargo/bin)
file(GLOB parking_lot /usr/share/cargo/registry/parking_lot-*)
if(LOCKS_CARGO AND parking_lot)
  # Cargo writes its lock file beside the manifest, so that is copied.
  configure_file(Cargo.toml.in Cargo.toml @ONLY)
  foreach(profile release lto)
    set(program ${out}/locks-contend-rust-${profile})
    add_custom_command(OUTPUT ${program}
      COMMAND ${LOCKS_CARGO} build --quiet --offline --profile ${profile} --target-dir target
        --config "source.crates-io.replace-with='debian'" --config "source.debian.directory='/usr/share/cargo/registry'"
      COMMAND ${CMAKE_COMMAND} -E copy target/${profile}/contend ${program}
      DEPENDS contend.rs Cargo.toml.in VERBATIM)
    list(APPEND built ${program})
  endforeach()
endif()
add_custom_target(locks-fixtures ALL DEPENDS ${built})
