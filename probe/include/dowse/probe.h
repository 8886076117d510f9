/*
 * Static probes for C and C++, as standard SDT notes that dowse, bpftrace, perf and gdb all read.
 *
 *	DOWSE_PROBE(server, request__start, id, path);
 *	if (DOWSE_PROBE_ENABLED(server, request__done))
 *		DOWSE_PROBE(server, request__done, id, costly_summary(request));
 *
 * A probe is a nop or two, and takes up to 12 integers or pointers. Nothing needs to be declared or linked.
 * Anywhere but Linux on x86-64 and arm64, or with DOWSE_NO_PROBES defined, probes do nothing and are never enabled.
 * Names that start with DOWSE_SDT_ are not for programs to use.
 */
#ifndef DOWSE_PROBE_H
#define DOWSE_PROBE_H

/* clang-format off */

/* Strict ISO modes would object to a probe with no arguments. */
#if defined(__GNUC__) && __INCLUDE_LEVEL__
#pragma GCC system_header
#endif

#define DOWSE_PROBE(provider, name, ...) \
	DOWSE_SDT_PROBE(#provider, #name, DOWSE_SDT_FOR_COUNT(~, ##__VA_ARGS__), __VA_ARGS__)

/* True while a tracer is attached to a probe of this name in the same executable or shared library. */
#define DOWSE_PROBE_ENABLED(provider, name) DOWSE_SDT_ENABLED(#provider "_" #name "_semaphore")

/* DOWSE_SDT_n(f, ...) applies f to each of n arguments and its index. */
#define DOWSE_SDT_FOR_COUNT(...) DOWSE_SDT_PICK(__VA_ARGS__, TOO_MANY, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)
#define DOWSE_SDT_PICK(_, a, b, c, d, e, f, g, h, i, j, k, l, m, count, ...) DOWSE_SDT_##count
#define DOWSE_SDT_TOO_MANY(f, ...) a_probe_takes_at_most_12_arguments
#define DOWSE_SDT_0(f, ...)
#define DOWSE_SDT_1(f, x) f##_LAST(a0, x)
#define DOWSE_SDT_2(f, x, ...) f(a1, x) DOWSE_SDT_1(f, __VA_ARGS__)
#define DOWSE_SDT_3(f, x, ...) f(a2, x) DOWSE_SDT_2(f, __VA_ARGS__)
#define DOWSE_SDT_4(f, x, ...) f(a3, x) DOWSE_SDT_3(f, __VA_ARGS__)
#define DOWSE_SDT_5(f, x, ...) f(a4, x) DOWSE_SDT_4(f, __VA_ARGS__)
#define DOWSE_SDT_6(f, x, ...) f(a5, x) DOWSE_SDT_5(f, __VA_ARGS__)
#define DOWSE_SDT_7(f, x, ...) f(a6, x) DOWSE_SDT_6(f, __VA_ARGS__)
#define DOWSE_SDT_8(f, x, ...) f(a7, x) DOWSE_SDT_7(f, __VA_ARGS__)
#define DOWSE_SDT_9(f, x, ...) f(a8, x) DOWSE_SDT_8(f, __VA_ARGS__)
#define DOWSE_SDT_10(f, x, ...) f(a9, x) DOWSE_SDT_9(f, __VA_ARGS__)
#define DOWSE_SDT_11(f, x, ...) f(a10, x) DOWSE_SDT_10(f, __VA_ARGS__)
#define DOWSE_SDT_12(f, x, ...) f(a11, x) DOWSE_SDT_11(f, __VA_ARGS__)

#if defined(DOWSE_NO_PROBES) || !defined(__GNUC__) || !defined(__linux__) || !defined(__LP64__) || \
	!(defined(__x86_64__) || defined(__aarch64__))

#define DOWSE_SDT_PROBE(provider, name, each, ...) do { each(DOWSE_SDT_DISCARD, __VA_ARGS__) } while (0)
#define DOWSE_SDT_DISCARD(id, x) (void)(x);
#define DOWSE_SDT_DISCARD_LAST(id, x) (void)(x);
#define DOWSE_SDT_ENABLED(semaphore) 0

#else

/* An argument's size in bytes, negative if it is signed. Other types than integers and pointers do not compile. */
#ifdef __cplusplus
extern "C++" {
template <typename T, bool is_enum = __is_enum(T)> struct dowse_sdt_type {
	static_assert(sizeof(T() & T()) <= 8, "a probe argument must be an integer or a pointer");
	static const int size = T(-1) < T(1) ? -int(sizeof(T)) : int(sizeof(T));
};
template <typename T> struct dowse_sdt_type<T, true> : dowse_sdt_type<__underlying_type(T)> {};
template <typename T> struct dowse_sdt_type<T *, false> : dowse_sdt_type<unsigned long> {};
template <> struct dowse_sdt_type<decltype(nullptr), false> : dowse_sdt_type<unsigned long> {};
template <typename T> dowse_sdt_type<T> dowse_sdt_type_of(T);
}
#define DOWSE_SDT_SIZE(x) decltype(dowse_sdt_type_of(x))::size
#else
#define DOWSE_SDT_IS_POINTER(x) (__builtin_classify_type(x) == __builtin_classify_type((void *)0))
#define DOWSE_SDT_INTEGER(x) __typeof__(__builtin_choose_expr(DOWSE_SDT_IS_POINTER(x), 0UL, ((void)0, (x))))
#define DOWSE_SDT_SIZE(x) DOWSE_SDT_SIZE_OF(DOWSE_SDT_INTEGER(x))
#define DOWSE_SDT_SIZE_OF(T) \
	(((T)-1 < (T)1 ? -1 : 1) * (int)sizeof(char[sizeof((T)1 & (T)1) <= 8 ? (int)sizeof(T) : -1]))
#endif

#ifdef __x86_64__
/*
 * The note names the first nop, which any kernel can probe. Newer ones turn a probe on the second into a call, which
 * is faster than a trap. They know it by these very bytes. In one of 5 bytes, the call would overwrite the red zone.
 */
#define DOWSE_SDT_NOPS "nop\n.byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
#define DOWSE_SDT_PAGE "4096"
/* The whole register: tracers disagree about the names of its parts. */
#define DOWSE_SDT_PLACE(id) "%q[" #id "]"
#define DOWSE_SDT_TEST(semaphore) "cmpw $0, " semaphore "(%%rip)" : "=@ccne"(dowse_sdt_on)
#define DOWSE_SDT_TEST_RESULT char
#else
#define DOWSE_SDT_NOPS "nop"
#define DOWSE_SDT_PAGE "65536"
#define DOWSE_SDT_PLACE(id) "%[" #id "]"
#define DOWSE_SDT_TEST(semaphore) "adrp %x0, " semaphore "\nldrh %w0, [%x0, :lo12:" semaphore "]" : "=r"(dowse_sdt_on)
#define DOWSE_SDT_TEST_RESULT unsigned long
#endif

/* clang warns of a narrow value in a wide register. The note says how much of the register counts. */
#if defined(__clang__) && defined(__aarch64__)
#define DOWSE_SDT_QUIETLY(...) \
	_Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wasm-operand-widths\"") \
	__VA_ARGS__ _Pragma("clang diagnostic pop")
#else
#define DOWSE_SDT_QUIETLY(...) __VA_ARGS__
#endif

/* Defines a zeroed symbol once per executable or library, however many sites and object files ask for it. */
#define DOWSE_SDT_ONCE(symbol, section, flags, group, alignment, size) \
	".ifndef " symbol "\n" \
	".pushsection " section ",\"" flags "\",\"progbits\"," group ",comdat\n" \
	".weak " symbol "\n" \
	".hidden " symbol "\n" \
	".type " symbol ", \"object\"\n" \
	".balign " alignment "\n" \
	symbol ": .zero " size "\n" \
	".size " symbol ", " size "\n" \
	".popsection\n" \
	".endif\n"

/* It is marked as code: perf takes a probe to be as far from it in the file as in memory, and lld leaves gaps. */
#define DOWSE_SDT_BASE DOWSE_SDT_ONCE("_.stapsdt.base", ".stapsdt.base", "axG", ".stapsdt.base", "1", "1")

/*
 * The kernel finds a semaphore by its offset in the file. lld and mold can map one page of the file twice, and the
 * kernel then changes the wrong copy, so _.probes.page makes the section start on a page of its own.
 */
#define DOWSE_SDT_SEMAPHORE(symbol) \
	DOWSE_SDT_ONCE("_.probes.page", ".probes", "awGR", "_.probes.page", DOWSE_SDT_PAGE, "2") \
	DOWSE_SDT_ONCE(symbol, ".probes", "awGR", symbol, "2", "2")

/*
 * Linkers keep every note, but not all keep what a note points to. The retained words at the end see to it that
 * --gc-sections leaves no note without its code, or without .stapsdt.base.
 */
#define DOWSE_SDT_NOTE(provider, name, arguments) \
	".pushsection .note.stapsdt,\"?\",\"note\"\n" \
	".balign 4\n" \
	".4byte 992f-991f, 994f-993f, 3\n" \
	"991: .asciz \"stapsdt\"\n" \
	"992: .balign 4\n" \
	"993: .8byte 990b, _.stapsdt.base, " provider "_" name "_semaphore\n" \
	".asciz \"" provider "\"\n" \
	".asciz \"" name "\"\n" \
	".asciz \"" arguments "\"\n" \
	"994: .balign 4\n" \
	".popsection\n" \
	".pushsection .rodata.stapsdt,\"aR?\",\"progbits\"\n" \
	".balign 4\n" \
	".4byte 990b - .\n" \
	".4byte _.stapsdt.base - .\n" \
	".popsection\n"

/* Arguments are constants or registers, never memory: a global's address would be unreadable once stripped. */
#define DOWSE_SDT_FORMAT_LAST(id, x) "%c[" #id "_size]@" DOWSE_SDT_PLACE(id)
#define DOWSE_SDT_FORMAT(id, x) DOWSE_SDT_FORMAT_LAST(id, x) " "
#define DOWSE_SDT_OPERAND_LAST(id, x) [id##_size] "n"(DOWSE_SDT_SIZE(x)), [id] "nr"(DOWSE_SDT_VALUE(x))
#define DOWSE_SDT_OPERAND(id, x) DOWSE_SDT_OPERAND_LAST(id, x),

#ifdef __cplusplus
#define DOWSE_SDT_VALUE(x) static_cast<decltype(dowse_sdt_decay(x))>(x)
extern "C++" {
template <typename T> T dowse_sdt_decay(T);
}
#else
#define DOWSE_SDT_VALUE(x) (x)
#endif

/* The memory clobber makes what a pointer argument points to be written before the probe fires. */
#define DOWSE_SDT_PROBE(provider, name, each, ...) \
	do { \
		DOWSE_SDT_QUIETLY(__asm__ __volatile__( \
			"990: " DOWSE_SDT_NOPS "\n" \
			DOWSE_SDT_BASE \
			DOWSE_SDT_SEMAPHORE(provider "_" name "_semaphore") \
			DOWSE_SDT_NOTE(provider, name, each(DOWSE_SDT_FORMAT, __VA_ARGS__)) \
			: : each(DOWSE_SDT_OPERAND, __VA_ARGS__) : "memory");) \
	} while (0)

#define DOWSE_SDT_ENABLED(semaphore) \
	__builtin_expect(__extension__({ \
		DOWSE_SDT_TEST_RESULT dowse_sdt_on; \
		__asm__ __volatile__(DOWSE_SDT_SEMAPHORE(semaphore) DOWSE_SDT_TEST(semaphore)); \
		dowse_sdt_on != 0; \
	}), 0)

#endif
/* clang-format on */
#endif
