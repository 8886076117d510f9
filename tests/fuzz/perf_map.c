#include "stack/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perf_map *map = perf_map_new(0, NULL);
	perf_map_add_text(map, (const char *)data, size / 2);
	perf_map_add_text(map, (const char *)data + size / 2, size - size / 2);
	perf_map_name(map, 0x1008, PERF_MAP_NEWEST);
	perf_map_free(map);
	return 0;
}
