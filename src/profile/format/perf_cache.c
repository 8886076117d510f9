#include "profile/format/perf_cache.h"

#include "profile/format/perf_line.h"
#include "profile/format/scan.h"

struct known_line {
	uint32_t symbol_size;
	uint32_t rest_size;
	bool is_kernel;
	char text[]; /* The symbol, then the rest. */
};

static inline bool is_same(const struct known_line *line, const struct perf_key *key)
{
	return line->symbol_size == key->symbol_size && line->rest_size == key->rest_size &&
	       line->is_kernel == key->is_kernel && memcmp(line->text, key->symbol, key->symbol_size) == 0 &&
	       memcmp(line->text + key->symbol_size, key->rest, key->rest_size) == 0;
}

#define hash_key(key) ((*(key))->hash)
#define matches(line, key) is_same(*(line), *(key))

DEFINE_MAP_SEARCH(known_lines, const struct perf_key *, hash_key, matches);

void perf_cache_deinit(struct perf_cache *cache)
{
	arena_deinit(&cache->arena);
	known_lines_deinit(&cache->frames);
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

void perf_cache_prefetch(const struct perf_cache *cache, const struct perf_key *key)
{
	enum { CACHE_LINE = 64 };
	uintptr_t line = cache->frames.count ? (uintptr_t)known_lines_home(&cache->frames, key)->key : 0;
	__builtin_prefetch((const void *)line);
	__builtin_prefetch((const void *)(line + CACHE_LINE));
}

uint32_t perf_cache_find(const struct perf_cache *cache, const struct perf_key *key)
{
	const struct known_lines_entry *entry = known_lines_find(&cache->frames, key);
	return entry ? entry->value : 0;
}

void perf_cache_add(struct perf_cache *cache, const struct perf_key *key, uint32_t frame)
{
	/* JIT code has a module for each process, so lines can far outnumber frames. */
	enum { MOST_LINES = 1 << 18 };
	if (cache->frames.count == MOST_LINES)
		perf_cache_deinit(cache);
	/* Sparse, so that a line is nearly always at its home, which is what was prefetched. */
	known_lines_reserve(&cache->frames, 2 * cache->frames.count);
	bool is_new = false;
	struct known_lines_entry *entry = known_lines_claim(&cache->frames, key, &is_new);
	if (!is_new)
		return;
	struct known_line *line = arena_alloc(&cache->arena, sizeof(*line) + key->symbol_size + key->rest_size);
	line->symbol_size = key->symbol_size;
	line->rest_size = key->rest_size;
	line->is_kernel = key->is_kernel;
	memcpy(line->text, key->symbol, key->symbol_size);
	memcpy(line->text + key->symbol_size, key->rest, key->rest_size);
	entry->key = line;
	entry->value = frame;
}
