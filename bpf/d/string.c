/* The string operations that the compiler itself uses. A string is at most strsize - 1 characters, with a NUL. */
#include "d/d.h"

struct walk {
	u64 a;
	u64 b;
	u64 result;
};

INLINE u64 words_in_string(void)
{
	return (STRSIZE + 7) / 8;
}

/* The number of bytes that before_zero() covers. */
INLINE u64 bytes_in(u64 mask)
{
	return (mask & 0x0101010101010101ULL) * 0x0101010101010101ULL >> 56;
}

LOOP_BODY(measure_word, u64 i, struct walk *walk)
{
	u64 zeros = zero_bytes(*word_at(walk->a + 8 * i));
	walk->result = 8 * i + bytes_in(before_zero(zeros));
	return zeros ? LOOP_STOP : LOOP_NEXT;
}

NOINLINE u64 string_length(u64 string)
{
	struct walk walk = { .a = string };
	LOOP(words_in_string(), measure_word, &walk);
	return at_most(walk.result, STRSIZE - 1);
}

/* Zero from its NUL on, and with its first byte highest, so that words compare as strings do. */
INLINE u64 comparable(u64 word)
{
	return __builtin_bswap64(up_to_zero(word, zero_bytes(word)));
}

LOOP_BODY(compare_word, u64 i, struct walk *walk)
{
	u64 a = comparable(*word_at(walk->a + 8 * i));
	u64 b = comparable(*word_at(walk->b + 8 * i));
	walk->result = a < b ? -1 : a > b;
	return a != b || !(u8)a ? LOOP_STOP : LOOP_NEXT;
}

NOINLINE s64 string_compare(u64 a, u64 b)
{
	struct walk walk = { .a = a, .b = b };
	LOOP(words_in_string(), compare_word, &walk);
	return (s64)walk.result;
}

NOINLINE u64 string_copy_part(u64 to, u64 from, u64 limit)
{
	return bpf_probe_read_kernel_str(memory_at(to), at_most(limit, STRSIZE - 1) + 1, memory_at(from)) - 1;
}

/* For a string in a struct, which may become a key, whose bytes all count. */
NOINLINE u64 string_copy_padded(u64 to, u64 from)
{
	u64 length = string_copy(to, from);
	return memory_zero(to + length, STRSIZE - length);
}

/* Copies with zeros up to a multiple of 8 bytes, and returns the offset after that. Up to 8 more zeros may follow. */
NOINLINE u64 string_pack(u64 to, u64 from)
{
	/* Most strings in keys are process names, and these fit two words. */
	const u64 *source = word_at(from);
	u64 *destination = word_at(to);
#pragma unroll
	for (u64 i = 0; i < 2 && STRSIZE >= 16; i++) {
		u64 word = source[i];
		u64 zeros = zero_bytes(word);
		destination[i] = up_to_zero(word, zeros);
		if (zeros)
			return to + 8 * (i + 1);
	}
	u64 length = string_copy(to, from);
	*word_at(to + length) = 0;
	return to + (length & ~7ULL) + 8;
}

struct scanning {
	u64 string;
	u64 size;
	u64 byte;
	u64 how;
	u64 found;
};

LOOP_BODY(scan_byte, u64 i, struct scanning *scan)
{
	u64 index = scan->how & SCAN_LAST ? scan->size - 1 - i : i;
	bool is_same = *byte_at(scan->string + index) == (u8)scan->byte;
	if (is_same == !!(scan->how & SCAN_OTHER))
		return LOOP_NEXT;
	scan->found = index;
	return LOOP_STOP;
}

NOINLINE s64 string_scan(u64 string, u64 size, u64 byte, u64 how)
{
	struct scanning scan = { string, size, byte, how, -1 };
	LOOP(size, scan_byte, &scan);
	return (s64)scan.found;
}

NOINLINE u64 probe_name(u64 firing, u64 to, u64 field)
{
	const char *table = MAP_VALUE(char, sites);
	const struct site_row *row = (const void *)(table + (firing_at(firing)->site & CONSTANT(sites_mask)));
	u64 name = row->names[pinned(field) & (NAME_FIELDS - 1)];
	return bpf_probe_read_kernel_str(memory_at(to), STRSIZE, table + (name & CONSTANT(sites_mask)));
}
