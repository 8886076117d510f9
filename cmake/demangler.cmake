# dowse's one C++ file, which instantiates the demangler in LLVM's headers and needs no C++ library.
# The C compiler's driver compiles it, so that cross and sanitized builds have no second toolchain to keep in step.

file(GLOB folders /usr/lib/llvm-*/include /usr/lib*/llvm[0-9]*/include /usr/local/llvm*/include
  /opt/homebrew/opt/llvm/include /usr/local/opt/llvm/include)
list(SORT folders COMPARE NATURAL ORDER DESCENDING)
find_path(DOWSE_LLVM_HEADERS llvm/Demangle/ItaniumDemangle.h HINTS ${folders} NO_CMAKE_FIND_ROOT_PATH
  DOC "The include folder of LLVM 19 or later")
set(version "")
if(EXISTS ${DOWSE_LLVM_HEADERS}/llvm/Config/llvm-config.h)
  file(STRINGS ${DOWSE_LLVM_HEADERS}/llvm/Config/llvm-config.h version REGEX "define LLVM_VERSION_MAJOR")
endif()
if(NOT version MATCHES "[0-9]+$" OR CMAKE_MATCH_0 LESS 19)
  unset(DOWSE_LLVM_HEADERS CACHE)
  message(FATAL_ERROR " dowse needs the headers of LLVM 19 or later. -DDOWSE_LLVM_HEADERS=FOLDER names them.\n ${remedy}")
endif()

set(source src/binary/symbol/demangle_cpp.cpp)
set_source_files_properties(${source} PROPERTIES LANGUAGE C)
add_library(dowse-demangler OBJECT ${source})
set_property(TARGET dowse-demangler PROPERTY C_STANDARD)
set_property(TARGET dowse-demangler PROPERTY C_EXTENSIONS)
target_include_directories(dowse-demangler PRIVATE src)

get_target_property(options dowse-core COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX "-prototypes$")
if(DOWSE_SANITIZE AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  list(APPEND options -fno-sanitize=function) # It needs the C++ library's type information.
endif()
# -idirafter, since the folder may be this machine's /usr/include. The C++ library's assertions would need that library.
target_compile_options(dowse-demangler PRIVATE -xc++ -std=c++17 -fno-exceptions -fno-rtti -fno-sized-deallocation
  -U_GLIBCXX_ASSERTIONS -D_GLIBCXX_NO_ASSERTIONS -idirafter${DOWSE_LLVM_HEADERS} ${options})
target_compile_definitions(dowse-demangler PRIVATE NDEBUG)
target_sources(dowse-core PRIVATE $<TARGET_OBJECTS:dowse-demangler>)
