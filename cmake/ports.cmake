# The sources and libraries of macOS and FreeBSD: flame, cargo dowse, convert and doctor, and nothing that needs BPF.
# scripts/check-ports builds both from Linux.

set(portable
  base/*
  binary/future/hiding binary/object/macho* binary/symbol/demangle
  system/process/apple system/process/interrupt system/process/invoker system/process/launch_command
  system/process/child system/process/utility
  record/columns record/file record/recording
  profile/* profile/format/* profile/render/*
  sampler/dtrace sampler/sampler sampler/system* sampler/xctrace
  command/cargo/* command/port/*
  command/doctor/* command/doctor/freebsd/* command/doctor/macos/* command/doctor/program/*
  command/cli/cargo command/cli/console command/cli/convert command/cli/doctor command/cli/helper
  command/cli/options command/cli/output command/cli/output_options command/cli/root command/cli/saver
  command/cli/flame command/cli/flame_options command/cli/flame_perf_data command/cli/flame_progress
  command/cli/flame_summary command/cli/flame_top command/cli/subcommands)
set(libraries iberty z zstd expat jansson unistring)
set(headers libiberty/demangle.h expat.h jansson.h unistr.h zstd.h)
set(remedy "docs/ports.md lists what the build needs.")

if(CMAKE_SYSTEM_NAME STREQUAL "FreeBSD")
  # For the doctor's measures of ELF files.
  list(APPEND portable binary/object/elf binary/object/elf_tables binary/object/usdt
    binary/symbol/debug_file binary/symbol/go_table binary/symbol/symbol_list
    binary/unwind/cfi binary/unwind/compact binary/unwind/go binary/unwind/idioms binary/unwind/info)
  list(APPEND libraries elf lzma)
elseif(NOT APPLE)
  message(FATAL_ERROR "dowse builds on Linux, macOS and FreeBSD, and this is ${CMAKE_SYSTEM_NAME}.")
endif()

list(TRANSFORM portable REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.c")
file(GLOB sources CONFIGURE_DEPENDS ${portable})
list(FILTER sources EXCLUDE REGEX "/src/base/helper_thread\\.c$")
if(APPLE)
  list(FILTER sources EXCLUDE REGEX "/src/command/doctor/binary_elf\\.c$")
endif()

# Packages install under /usr/local or /opt/homebrew, where the compiler does not look.
foreach(header IN LISTS headers)
  string(MAKE_C_IDENTIFIER "DOWSE_HEADER_${header}" folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    message(FATAL_ERROR "<${header}> is missing. ${remedy}")
  endif()
  target_include_directories(dowse-core SYSTEM PUBLIC ${${folder}})
endforeach()
