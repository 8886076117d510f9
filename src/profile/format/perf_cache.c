#include "profile/format/perf_cache.h"

#include "profile/format/perf_line.h"
#include "profile/format/scan.h"

struct known_line {
	uint32_t symbol_size;
	uint32_t rest_size;
	bool is_kernel;
	char text[]; /* The symbol, then the rest. */
};

/* For texts this short, a call to memcmp() costs more than the comparing. */
static inline bool same_bytes(const char *left, const char *right, size_t size)
{
	typedef uint64_t chunk __attribute__((vector_size(16), aligned(1), may_alias));
	if (size < sizeof(chunk))
		return memcmp(left, right, size) == 0;
	size_t last = size - sizeof(chunk);
	chunk difference = *(const chunk *)(left + last) ^ *(const chunk *)(right + last);
	for (size_t at = 0; at < last; at += sizeof(chunk))
		difference |= *(const chunk *)(left + at) ^ *(const chunk *)(right + at);
	return !(difference[0] | difference[1]);
}

static inline bool is_same(const struct known_line *line, const struct perf_key *key)
{
	return line->symbol_size == key->symbol_size && line->rest_size == key->rest_size &&
	       line->is_kernel == key->is_kernel && same_bytes(line->text, key->symbol, key->symbol_size) &&
	       same_bytes(line->text + key->symbol_size, key->rest, key->rest_size);
}

#define hash_key(key) ((*(key))->hash)
#define matches(line, key) is_same(*(line), *(key))

DEFINE_MAP_SEARCH(known_lines, const struct perf_key *, hash_key, matches);

void perf_cache_init(struct perf_cache *cache)
{
	*cache = (struct perf_cache){ 0 };
	pthread_rwlock_init(&cache->lock, NULL);
}

static void forget_lines(struct perf_cache *cache)
{
	arena_deinit(&cache->arena);
	known_lines_deinit(&cache->unshared);
	known_lines_deinit(&cache->shared);
	cache->generation++;
}

void perf_cache_deinit(struct perf_cache *cache)
{
	forget_lines(cache);
	pthread_rwlock_destroy(&cache->lock);
}

__attribute__((always_inline)) static inline bool make_key(const char *line, const char *end, struct perf_key *out)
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
	out->hash = hash_more(last_bytes + out->rest_size, symbol, out->symbol_size);
	return true;
}

bool perf_key_of(const char *line, const char *end, struct perf_key *out)
{
	return make_key(line, end, out);
}

uint32_t perf_cache_find(const struct perf_cache *cache, const struct perf_key *key)
{
	const struct known_lines_entry *entry =
		known_lines_find(&cache->shared, key) ?: known_lines_find(&cache->unshared, key);
	return entry ? entry->value : 0;
}

static void put_line(struct known_lines *lines, const struct known_line *line, uint32_t hash, uint32_t frame)
{
	struct perf_key key = { .symbol = line->text,
				.rest = line->text + line->symbol_size,
				.symbol_size = line->symbol_size,
				.rest_size = line->rest_size,
				.is_kernel = line->is_kernel,
				.hash = hash };
	bool is_new = false;
	struct known_lines_entry *entry = known_lines_claim(lines, &key, &is_new);
	entry->key = line;
	entry->value = frame;
}

void perf_cache_add(struct perf_cache *cache, const struct perf_key *key, uint32_t frame)
{
	/* JIT code has a module for each process, so lines can far outnumber frames. */
	enum { MOST_LINES = 1 << 18 };
	if (cache->shared.count + cache->unshared.count == MOST_LINES) {
		pthread_rwlock_wrlock(&cache->lock);
		forget_lines(cache);
		pthread_rwlock_unlock(&cache->lock);
	}
	struct known_line *line = arena_alloc(&cache->arena, sizeof(*line) + key->symbol_size + key->rest_size);
	line->symbol_size = key->symbol_size;
	line->rest_size = key->rest_size;
	line->is_kernel = key->is_kernel;
	memcpy(line->text, key->symbol, key->symbol_size);
	memcpy(line->text + key->symbol_size, key->rest, key->rest_size);
	put_line(&cache->unshared, line, key->hash, frame);
}

void perf_cache_share(struct perf_cache *cache)
{
	if (!cache->unshared.count || pthread_rwlock_trywrlock(&cache->lock) != 0)
		return;
	/* Sparse, so that a line is nearly always at its home, which is what a scan prefetches. */
	known_lines_reserve(&cache->shared, 2 * (cache->shared.count + cache->unshared.count - 1));
	MAP_FOR (entry, &cache->unshared)
		put_line(&cache->shared, entry->key, entry->hash, entry->value);
	pthread_rwlock_unlock(&cache->lock);
	known_lines_deinit(&cache->unshared);
}

void perf_scan_deinit(struct perf_scan *scan)
{
	vec_deinit(&scan->frames);
	vec_deinit(&scan->unknown);
}

struct keyed_line {
	uint32_t start;
	uint32_t size;
	bool has_key;
	struct perf_key key;
};

static void prefetch_line(const struct known_lines *known, const struct perf_key *key)
{
	enum { CACHE_LINE = 64 };
	uintptr_t line = known->count ? (uintptr_t)known_lines_home(known, key)->key : 0;
	prefetch_memory((const void *)line);
	prefetch_memory((const void *)(line + CACHE_LINE));
}

/* Takes a group of lines, so that what is known of each is on its way from memory before it is due. */
static const char *scan_group(const struct known_lines *known, struct span lines, const char *at,
			      struct perf_scan *scan)
{
	enum { GROUP = 32 };
	const char *limit = lines.data + lines.size;
	struct keyed_line group[GROUP];
	struct keyed_line *end = group;
	for (; end < group + GROUP && at < limit; end++) {
		const char *newline = memchr(at, '\n', limit - at);
		end->start = at - lines.data;
		end->size = newline - at;
		end->has_key = make_key(at, newline, &end->key);
		at = newline + 1;
	}
	for (struct keyed_line *line = group; line < end; line++) {
		if (line->has_key)
			prefetch_line(known, &line->key);
	}
	for (struct keyed_line *line = group; line < end; line++) {
		const struct known_lines_entry *entry = line->has_key ? known_lines_find(known, &line->key) : NULL;
		if (entry)
			VEC_PUSH(&scan->frames, entry->value);
		else
			VEC_PUSH(&scan->unknown,
				 { .start = line->start, .size = line->size, .frames_before = scan->frames.count });
	}
	return at;
}

void perf_cache_scan(struct perf_cache *cache, struct span lines, struct perf_scan *out)
{
	out->frames.count = out->unknown.count = 0;
	pthread_rwlock_rdlock(&cache->lock);
	/* A copy, because the original shares a cache line with what its owner is changing. */
	struct known_lines known = cache->shared;
	out->generation = cache->generation;
	for (const char *at = lines.data; at != lines.data + lines.size;)
		at = scan_group(&known, lines, at, out);
	pthread_rwlock_unlock(&cache->lock);
}
