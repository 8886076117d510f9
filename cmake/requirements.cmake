# What the build needs on Linux. Each thing that is missing or too old gets one line, in place of a compiler's errors.
# docs/install.md has the same list.

set(unmet "")

# require(WHAT HEADER CONDITION) compiles a test of the constant CONDITION. Only a success is remembered.
function(require what header condition)
  string(MAKE_C_IDENTIFIER "DOWSE_HAS_${what}" is_met)
  if(NOT ${is_met})
    set(folder ${PROJECT_BINARY_DIR}/CMakeFiles/requirement)
    file(WRITE ${folder}/test.c "#define _GNU_SOURCE\n${ARGN}\n#include ${header}\n_Static_assert(${condition}, \"\");\n")
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    try_compile(${is_met} ${folder} ${folder}/test.c)
  endif()
  if(NOT ${is_met})
    set(unmet ${unmet} "${what}" PARENT_SCOPE)
  endif()
endfunction()

function(stop_if_unmet)
  if(unmet)
    # CMake does not fold a line that starts with a space.
    list(TRANSFORM unmet REPLACE ".+" " dowse needs \\0.\n")
    message(FATAL_ERROR ${unmet} " ${remedy}")
  endif()
endfunction()

# With another C library or machine, the rest would be missing too, and would only hide the cause.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  list(APPEND unmet "x86-64 or arm64, and this is ${CMAKE_SYSTEM_PROCESSOR}")
endif()
require("glibc 2.34 or later to build. For musl systems, build dowse-static on another"
  <features.h> "__GLIBC_PREREQ(2, 34)")
stop_if_unmet()

if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
  list(APPEND unmet "gcc 11 or later, and ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_VERSION}")
elseif(CMAKE_C_COMPILER_ID STREQUAL "Clang" AND CMAKE_C_COMPILER_VERSION VERSION_LESS 14)
  list(APPEND unmet "clang 14 or later, and ${CMAKE_C_COMPILER} is ${CMAKE_C_COMPILER_VERSION}")
endif()

find_program(DOWSE_CLANG NAMES clang clang-14)
execute_process(COMMAND ${DOWSE_CLANG} -target bpf -dM -E -x c /dev/null OUTPUT_VARIABLE macros ERROR_QUIET)
if(NOT macros MATCHES "__clang_major__ ([0-9]+)" OR CMAKE_MATCH_1 LESS 14)
  list(APPEND unmet "clang 14 or later for its BPF code. -DDOWSE_CLANG=PATH names one that is not the default")
endif()

# Some distributions add new interfaces to old versions, so this asks for the interfaces.
require("the headers of Linux 6.1 or later" <linux/bpf.h> "BPF_MAP_TYPE_USER_RINGBUF && PERF_FORMAT_LOST"
  "#include <linux/perf_event.h>")
require("libbpf 1.1 or later" <bpf/libbpf_version.h> "LIBBPF_MAJOR_VERSION * 100 + LIBBPF_MINOR_VERSION >= 101")
require("libelf and libdw of elfutils 0.188 or later" <elfutils/version.h> "_ELFUTILS_VERSION >= 188"
  "#include <elfutils/libdw.h>")
require("Zydis 4 or later" <Zydis/Zydis.h> "ZYDIS_VERSION_MAJOR(ZYDIS_VERSION) >= 4")
require("libiberty of GCC 10 or binutils 2.34, or later" DEMANGLER "sizeof(&rust_demangle_callback)" [[
#if __has_include(<libiberty/demangle.h>)
#define DEMANGLER <libiberty/demangle.h>
#else
#define DEMANGLER <demangle.h>
#endif]])
require("expat 2 or later" <expat.h> "XML_MAJOR_VERSION >= 2")
require("liblzma 5 or later" <lzma.h> "LZMA_VERSION_MAJOR >= 5")
require("Jansson 2.13 or later" <jansson.h> "JANSSON_VERSION_HEX >= 0x020d00")
require("libunistring" <unistr.h> "sizeof(&u16_to_u8)")
require("zlib 1.2 or later" <zlib.h> "ZLIB_VERNUM >= 0x1200")
require("libzstd 1.4 or later" <zstd.h> "ZSTD_VERSION_NUMBER >= 10400")
stop_if_unmet()
