dowse_fixture(tool-subject subject.c FLAGS -O1 -fno-builtin -I${PROJECT_SOURCE_DIR}/probe/include)
dowse_fixture(tool-stacks stacks.c FLAGS -O1 -fno-builtin)
dowse_fixture(tool-latency latency.c FLAGS -O2 -I${PROJECT_SOURCE_DIR}/probe/include)
add_subdirectory(allocs)
