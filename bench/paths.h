/* 4,096 call paths of the same depth, for the benchmarks' programs. */
#pragma once

enum { PATH_COUNT = 4096, PATH_FRAMES = 24 };

/* Calls `leaf` from PATH_FRAMES frames down. Each `path` below PATH_COUNT gives other frames. */
long call_down_path(unsigned path, long (*leaf)(void));
