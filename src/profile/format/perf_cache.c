#include "profile/format/perf_cache.h"

#include "base/hash.h"
#include "profile/format/perf_line.h"
#include "profile/format/scan.h"

struct known_line {
	uint32_t symbol_size;
	uint32_t rest_size;
	bool is_kernel;
	char text[]; /* The symbol, then the rest. */
};

struct perf_cache_slot {
	uint32_t hash;
	uint32_t frame;
	const struct known_line *line;
};

void perf_cache_deinit(struct perf_cache *cache)
{
	arena_deinit(&cache->arena);
	free(cache->slots);
	*cache = (struct perf_cache){ 0 };
}

bool perf_key_of(const char *line, const char *end, struct perf_key *out)
{
	/* perf prints "\t%16lx ". Going straight to that column spares two loops whose lengths are hard to predict. */
	enum { ADDRESS_END = 1 + PERF_ADDRESS_DIGITS };
	const char *address = line + 1;
	const char *symbol = line + ADDRESS_END;
	if (end - line <= ADDRESS_END || line[0] != '\t' || *symbol != ' ' || !is_hex_digit(symbol[-1])) {
		address = skip_blanks(line);
		symbol = skip_hex_digits(address);
		if (symbol == address || *symbol != ' ')
			return false;
	}
	const char *plus = memchr(symbol, '+', end - symbol);
	while (plus && !(plus[1] == '0' && plus[2] == 'x'))
		plus = memchr(plus + 1, '+', end - plus - 1);
	const char *rest = plus ? skip_hex_digits(plus + 3) : end;
	if (!plus || (rest<end && * rest> ' '))
		plus = rest = end;

	*out = (struct perf_key){ symbol, rest, plus - symbol, end - rest, perf_is_kernel_address(address, symbol) };
	/* One symbol may be in many modules, so the end of the line counts too. */
	uint64_t last_bytes = 0;
	if (out->rest_size >= sizeof(last_bytes))
		memcpy(&last_bytes, end - sizeof(last_bytes), sizeof(last_bytes));
	out->hash = hash_mix(hash_bytes(symbol, out->symbol_size), last_bytes + out->rest_size);
	return true;
}

static bool is_same(const struct known_line *line, const struct perf_key *key)
{
	return line->symbol_size == key->symbol_size && line->rest_size == key->rest_size &&
	       line->is_kernel == key->is_kernel && memcmp(line->text, key->symbol, key->symbol_size) == 0 &&
	       memcmp(line->text + key->symbol_size, key->rest, key->rest_size) == 0;
}

void perf_cache_prefetch(const struct perf_cache *cache, const struct perf_key *key)
{
	enum { CACHE_LINE = 64 };
	uintptr_t line = cache->used ? (uintptr_t)cache->slots[key->hash & (cache->slot_count - 1)].line : 0;
	__builtin_prefetch((const void *)line);
	__builtin_prefetch((const void *)(line + CACHE_LINE));
}

uint32_t perf_cache_find(const struct perf_cache *cache, const struct perf_key *key)
{
	size_t mask = cache->slot_count - 1;
	for (size_t i = key->hash & mask; cache->used && cache->slots[i].line; i = (i + 1) & mask) {
		if (cache->slots[i].hash == key->hash && is_same(cache->slots[i].line, key))
			return cache->slots[i].frame;
	}
	return 0;
}

static void place(struct perf_cache *cache, struct perf_cache_slot slot)
{
	size_t mask = cache->slot_count - 1;
	size_t i = slot.hash & mask;
	while (cache->slots[i].line)
		i = (i + 1) & mask;
	cache->slots[i] = slot;
}

static void grow(struct perf_cache *cache)
{
	AUTO_FREE struct perf_cache_slot *old = cache->slots;
	size_t old_count = cache->slot_count;
	cache->slot_count = MAX(2 * old_count, 256);
	cache->slots = xcalloc(cache->slot_count, sizeof(*cache->slots));
	for (size_t i = 0; i < old_count; i++) {
		if (old[i].line)
			place(cache, old[i]);
	}
}

void perf_cache_add(struct perf_cache *cache, const struct perf_key *key, uint32_t frame)
{
	/* JIT code has a module for each process, so lines can far outnumber frames. */
	enum { MOST_LINES = 1 << 18 };
	if (cache->used == MOST_LINES)
		perf_cache_deinit(cache);
	if (3 * cache->used >= cache->slot_count)
		grow(cache);
	struct known_line *line = arena_alloc(&cache->arena, sizeof(*line) + key->symbol_size + key->rest_size);
	line->symbol_size = key->symbol_size;
	line->rest_size = key->rest_size;
	line->is_kernel = key->is_kernel;
	memcpy(line->text, key->symbol, key->symbol_size);
	memcpy(line->text + key->symbol_size, key->rest, key->rest_size);
	place(cache, (struct perf_cache_slot){ key->hash, frame, line });
	cache->used++;
}
