/*
 * A map is lines of "START SIZE NAME", which a runtime appends as it compiles. Code is moved and replaced, so ranges
 * overlap. Each line is listed under every chunk of memory that it touches, oldest first, so that neither adding nor
 * finding one has to sort. A line that has been overwritten, or whose memory has been unmapped,
 * is kept only while samples from before that may come.
 */
#include "stack/code_history.h"

#include <string.h>

#include "base/clock.h"
#include "base/search.h"
#include "base/text.h"

#define KEPT_NS (8 * NS_PER_SECOND)
#define SWEEP_PERIOD_NS (2 * NS_PER_SECOND)

enum {
	CHUNK_SIZE = 4096,
	RANGE_SIZE_MAX = 1 << 26,
	LINE_SIZE_MAX = 1 << 16,
	MEMORY_FOR_THE_PAST = 32 << 20, /* Above this, what is overwritten goes at once. */
	MEMORY_MAX = 256 << 20,
	MEMORY_OF_CHUNK = 256,
};

struct line {
	uint64_t start;
	uint64_t size;
	struct appearance appearance;
	size_t listings;
	char name[];
};

struct chunk {
	VEC(struct line *) lines;
	size_t swept_count;	  /* So many of the first lines do not hide each other. */
	uint64_t forgotten_until; /* Before then, code was here whose line has gone. */
	uint64_t unmapped_at;	  /* 0, or when it was seen to be, until its lines from before then have gone. */
};

static size_t memory_of(const struct line *line)
{
	return sizeof(*line) + strlen(line->name) + 1;
}

static void unlist(struct code_history *history, struct line *line)
{
	history->memory -= sizeof(struct line *);
	if (--line->listings > 0)
		return;
	history->memory -= memory_of(line);
	free(line);
}

static void chunk_free(struct code_history *history, struct chunk *chunk)
{
	VEC_FOR (line, &chunk->lines)
		unlist(history, *line);
	vec_deinit(&chunk->lines);
	free(chunk);
	history->memory -= MEMORY_OF_CHUNK;
}

static uint64_t start_of(const struct table_entry *entry)
{
	return *(const uint64_t *)entry->key * CHUNK_SIZE;
}

void code_history_deinit(struct code_history *history)
{
	TABLE_FOR (entry, &history->chunks)
		chunk_free(history, entry->pointer);
	table_deinit(&history->chunks);
	buf_deinit(&history->line);
}

/*
 * Marks the line's bytes of the chunk, and returns whether enough were unmarked for it to stay. What is left of a
 * function that is half overwritten is dead, and such slivers would pile up. A large line may be a region around
 * others.
 */
static bool cover(uint8_t covered[CHUNK_SIZE], uint64_t chunk_start, const struct line *line)
{
	size_t first = MAX(line->start, chunk_start) - chunk_start;
	size_t end = MIN(line->start + line->size - chunk_start, CHUNK_SIZE);
	size_t hidden = 0;
	for (size_t i = first; i < end; i++)
		hidden += covered[i];
	memset(covered + first, 1, end - first);
	return hidden < (line->size < CHUNK_SIZE ? (end - first + 1) / 2 : end - first);
}

static void sweep_chunk(struct code_history *history, struct chunk *chunk, uint64_t chunk_start, uint64_t cutoff)
{
	struct line **lines = chunk->lines.items;
	size_t old = chunk->swept_count;
	while (old < chunk->lines.count && lines[old]->appearance.present <= cutoff)
		old++;
	uint64_t gone_at = chunk->unmapped_at <= cutoff ? chunk->unmapped_at : 0;
	if (gone_at)
		chunk->unmapped_at = 0;
	if (old == 0 || (old == chunk->swept_count && !gone_at))
		return;
	uint8_t covered[CHUNK_SIZE] = { 0 };
	size_t first_kept = old;
	uint64_t newest = MAX(lines[old - 1]->appearance.present, gone_at);
	for (size_t i = old; i-- > 0;) {
		if ((!gone_at || lines[i]->appearance.present > gone_at) && cover(covered, chunk_start, lines[i]))
			lines[--first_kept] = lines[i];
		else
			unlist(history, lines[i]);
	}
	if (first_kept > 0)
		chunk->forgotten_until = MAX(chunk->forgotten_until, newest);
	chunk->swept_count = old - first_kept;
	chunk->lines.count -= first_kept;
	memmove(lines, lines + first_kept, chunk->lines.count * sizeof(struct line *));
}

static void sweep_if_due(struct code_history *history, uint64_t now)
{
	bool is_crowded = history->memory > history->swept_memory + MEMORY_FOR_THE_PAST;
	if (!is_crowded && now < history->swept_at + SWEEP_PERIOD_NS)
		return;
	uint64_t cutoff = is_crowded ? now : now - MIN(now, KEPT_NS);
	for (size_t i = history->chunks.entries.count; i-- > 0;) {
		struct table_entry *entry = &history->chunks.entries.items[i];
		struct chunk *chunk = entry->pointer;
		sweep_chunk(history, chunk, start_of(entry), cutoff);
		if (chunk->lines.count == 0) {
			chunk_free(history, chunk);
			table_remove(&history->chunks, entry);
		}
	}
	history->swept_at = now;
	history->swept_memory = history->memory;
	history->is_full = history->memory > MEMORY_MAX;
}

static void add_line(struct code_history *history, const char *text, struct appearance appearance)
{
	char *size_text;
	char *name;
	uint64_t start = strtoull(text, &size_text, 16);
	uint64_t size = strtoull(size_text, &name, 16);
	if (name == size_text || *name != ' ' || size == 0 || size > RANGE_SIZE_MAX || start + size < start)
		return;
	name += strspn(name, " ");
	size_t length = strcspn(name, "\r");
	struct line *line = xcalloc(1, sizeof(*line) + length + 1);
	*line = (struct line){ .start = start, .size = size, .appearance = appearance };
	memcpy(line->name, name, length);
	uint64_t number = start / CHUNK_SIZE;
	do {
		struct table_entry *entry = table_insert(&history->chunks, &number, sizeof(number), NULL);
		history->memory += sizeof(struct line *) + (entry->pointer ? 0 : MEMORY_OF_CHUNK);
		struct chunk *chunk = entry->pointer = entry->pointer ?: NEW(struct chunk);
		VEC_PUSH(&chunk->lines, line);
		line->listings++;
	} while (number++ < (start + size - 1) / CHUNK_SIZE);
	history->memory += memory_of(line);
	sweep_if_due(history, appearance.present);
}

void code_history_add(struct code_history *history, const char *text, size_t size, struct appearance appearance)
{
	history->first_present = history->first_present ?: appearance.present;
	while (size > 0 && !history->is_full) {
		const char *newline = memchr(text, '\n', size);
		size_t length = newline ? (size_t)(newline - text) : size;
		buf_add(&history->line, text, MIN(length, LINE_SIZE_MAX - history->line.size));
		if (!newline)
			return;
		add_line(history, buf_text(&history->line), appearance);
		buf_resize(&history->line, 0);
		text += length + 1;
		size -= length + 1;
	}
}

void code_history_drop_partial_line(struct code_history *history)
{
	buf_resize(&history->line, 0);
}

void code_history_note_mapped(struct code_history *history, const struct mapped_ranges *mapped, uint64_t time)
{
	TABLE_FOR (entry, &history->chunks) {
		struct chunk *chunk = entry->pointer;
		size_t count = VEC_COUNT_UP_TO(mapped, start, start_of(entry));
		if (!chunk->unmapped_at && (count == 0 || mapped->items[count - 1].end <= start_of(entry)))
			chunk->unmapped_at = time;
	}
}

static const struct chunk *chunk_at(const struct code_history *history, uint64_t address)
{
	const struct table_entry *entry =
		table_find(&history->chunks, &(uint64_t){ address / CHUNK_SIZE }, sizeof(uint64_t));
	return entry ? entry->pointer : NULL;
}

/*
 * The candidates are the last line that was surely there at that time, and those that may have been. With none, they
 * are the first to come afterwards and those that came with it, as from a runtime that writes its lines in batches.
 */
struct generated_name code_history_find(const struct code_history *history, uint64_t address, uint64_t time)
{
	const struct chunk *chunk = chunk_at(history, address);
	const struct line *best = NULL;
	bool is_unsure = false;
	for (size_t i = chunk ? chunk->lines.count : 0; i-- > 0;) {
		const struct line *line = chunk->lines.items[i];
		if (address - line->start >= line->size)
			continue;
		bool is_best_later = best && best->appearance.absent >= time;
		if (!best || (is_best_later && line->appearance.absent != best->appearance.absent)) {
			best = line;
			is_unsure = false;
		} else {
			is_unsure |= !text_equal(line->name, best->name);
			best = is_best_later ? line : best;
		}
		if (line->appearance.present <= time)
			break;
	}
	if (!best)
		return (struct generated_name){ 0 };
	return (struct generated_name){ .name = best->name,
					.offset = address - best->start,
					.is_unsure = is_unsure || time < chunk->forgotten_until };
}

struct generated_name code_history_find_newest(const struct code_history *history, uint64_t address)
{
	const struct chunk *chunk = chunk_at(history, address);
	struct generated_name found = { 0 };
	for (size_t i = chunk ? chunk->lines.count : 0; i-- > 0 && !found.is_unsure;) {
		const struct line *line = chunk->lines.items[i];
		if (address - line->start >= line->size)
			continue;
		if (!found.name)
			found = (struct generated_name){ .name = line->name, .offset = address - line->start };
		found.is_unsure = !text_equal(line->name, found.name);
		if (line->appearance.present <= history->first_present)
			return found;
	}
	found.is_unsure |= found.name && chunk->forgotten_until > history->first_present;
	return found;
}
