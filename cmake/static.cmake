# dowse-static: the objects of dowse linked a second time, with no shared library. scripts/static builds it.

set(DOWSE_ZYDIS_SOURCE "" CACHE PATH "The source of the installed Zydis, for dowse-static where there is no libZydis.a")

file(GLOB replacements CONFIGURE_DEPENDS src/system/static/*.c)
add_library(dowse-replacements OBJECT EXCLUDE_FROM_ALL ${replacements})
target_link_libraries(dowse-replacements PRIVATE dowse-core)

if(EXISTS ${DOWSE_ZYDIS_SOURCE}/src/Decoder.c)
  file(GLOB zydis_sources ${DOWSE_ZYDIS_SOURCE}/src/*.c)
  add_library(dowse-zydis STATIC EXCLUDE_FROM_ALL ${zydis_sources})
  target_include_directories(dowse-zydis PRIVATE ${DOWSE_ZYDIS_SOURCE}/include ${DOWSE_ZYDIS_SOURCE}/src)
  target_compile_definitions(dowse-zydis PRIVATE NDEBUG ZYDIS_STATIC_BUILD)
  set(DOWSE_ARCHIVE_Zydis dowse-zydis)
endif()

# Some builds of elfutils use libbz2.
set(archives "")
set(missing "")
foreach(name IN LISTS libraries ITEMS bz2)
  find_library(DOWSE_ARCHIVE_${name} lib${name}.a)
  if(DOWSE_ARCHIVE_${name})
    list(APPEND archives ${DOWSE_ARCHIVE_${name}})
  else()
    string(APPEND missing " lib${name}.a")
  endif()
endforeach()
if(missing)
  # Only this target fails: dowse itself needs none of them.
  add_custom_target(dowse-static COMMAND false COMMENT "dowse-static needs these, which are missing:${missing}")
  return()
endif()

add_executable(dowse-static EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:dowse> $<TARGET_OBJECTS:dowse-replacements> $<TARGET_OBJECTS:dowse-core>
  $<TARGET_OBJECTS:dowse-demangler>)
target_link_libraries(dowse-static PRIVATE ${archives} m)

# The system's archives are position-independent where that is its compiler's default.
include(CheckSymbolExists)
check_symbol_exists(__PIE__ stddef.h DOWSE_PIE_IS_DEFAULT)
target_link_options(dowse-static PRIVATE $<IF:$<BOOL:${DOWSE_PIE_IS_DEFAULT}>,-static-pie,-static>)

# glibc warns of each function that would load a shared library after all. src/system/static replaces those in use.
set(replaced dlclose dlerror dlopen dlsym getgrouplist getpwuid)
list(TRANSFORM replaced PREPEND "LINKER:--wrap=")
target_link_options(dowse-static PRIVATE LINKER:--fatal-warnings ${replaced} ${export_main})
