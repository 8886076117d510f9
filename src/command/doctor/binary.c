#include "command/doctor/binary.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"
#include "binary/object/macho.h"

enum { SHEBANG_MAX = 512 };

static const char blanks[] = " \t";

/* e_ident, e_type and e_machine, which are alike in every class of ELF. */
struct elf_start {
	uint8_t magic[4], class, byte_order, rest[10];
	uint16_t type, machine;
};

static const char *elf_cpu_name(uint16_t machine, bool is_32_bit)
{
	static const struct {
		uint16_t machine;
		const char *name, *name_of_32_bit;
	} cpus[] = {
		{ 3, "i386", "i386" },	       { 8, "mips64", "mips" },
		{ 20, "ppc", "ppc" },	       { 21, "ppc64", "ppc" },
		{ 22, "s390x", "s390" },       { 40, "arm", "arm" },
		{ 62, "x86_64", "x32" },       { 183, "arm64", "arm64_32" },
		{ 243, "riscv64", "riscv32" }, { 258, "loongarch64", "loongarch32" },
	};
	for (size_t i = 0; i < ARRAY_LEN(cpus); i++) {
		if (cpus[i].machine == machine)
			return is_32_bit ? cpus[i].name_of_32_bit : cpus[i].name;
	}
	return "unknown";
}

static struct error *read_elf(struct arena *arena, const struct binary_request *request, int fd, struct reader bytes,
			      struct binary *binary)
{
	enum { CLASS_32 = 1, CLASS_64 = 2, ORDER_LITTLE = 1, ORDER_BIG = 2 };
	struct elf_start start;
	if (!read_bytes(&bytes, sizeof(start), &start) || (start.class != CLASS_32 && start.class != CLASS_64) ||
	    (start.byte_order != ORDER_LITTLE && start.byte_order != ORDER_BIG))
		return error_new("%s is cut or corrupt: its ELF header cannot be read", binary->path);
	bool is_big = start.byte_order == ORDER_BIG;
	binary->format = BINARY_ELF;
	binary->is_32_bit = start.class == CLASS_32;
	ARENA_PUSH(arena, &binary->cpus,
		   elf_cpu_name(is_big ? __builtin_bswap16(start.machine) : start.machine, binary->is_32_bit));
	return is_big ? NULL : binary_read_elf(arena, request, fd, binary);
}

/* `#!/usr/bin/env python3` is a script of python3, which env's options and variables may come before. */
static struct error *read_script(struct arena *arena, struct reader bytes, struct binary *binary)
{
	char *line = arena_strndup(arena, (const char *)bytes.at, MIN(reader_left(&bytes), SHEBANG_MAX));
	line[strcspn(line, "\n")] = '\0';
	if (text_ends_with(line, "\r")) {
		return error_hint(
			error_new("the #! line of %s ends in a carriage return", binary->path),
			"the system takes that for part of the interpreter's name: save it with Unix line ends");
	}
	char *rest;
	const char *word = binary->interpreter = strtok_r(line + strlen("#!"), blanks, &rest);
	if (!word)
		return error_new("the #! line of %s names no interpreter", binary->path);
	binary->format = BINARY_SCRIPT;
	if (!text_equal(path_basename(word), "env"))
		return NULL;
	while ((word = strtok_r(NULL, blanks, &rest)) && (word[0] == '-' || strchr(word, '='))) {
		if (text_equal(word, "-u") || text_equal(word, "-C"))
			strtok_r(NULL, blanks, &rest);
	}
	binary->interpreter = word ? word : binary->interpreter;
	return NULL;
}

static bool starts_with(struct reader bytes, const char *magic)
{
	return reader_left(&bytes) >= strlen(magic) && memcmp(bytes.at, magic, strlen(magic)) == 0;
}

static struct error *read_contents(struct arena *arena, const struct binary_request *request, int fd,
				   struct reader bytes, struct binary *binary)
{
	if (starts_with(bytes, "\177ELF"))
		return read_elf(arena, request, fd, bytes, binary);
	if (macho_detect(bytes))
		return binary_read_macho(arena, request, bytes, binary);
	if (starts_with(bytes, "#!"))
		return read_script(arena, bytes, binary);
	if (starts_with(bytes, "\xef\xbb\xbf#!")) {
		return error_hint(error_new("%s has a byte-order mark before its #! line", binary->path),
				  "the system then sees no such line: save it as UTF-8 without the mark");
	}
	return error_hint(error_new("%s is not ELF, Mach-O or a #! script", binary->path),
			  "name the program itself, or the runtime that runs this file");
}

struct error *binary_read(struct arena *arena, const struct binary_request *request, struct binary **out)
{
	const char *route = request->route ? request->route : request->path;
	struct stat status;
	if (stat(route, &status) < 0)
		return error_hint(error_errno(errno, "cannot open %s", request->path), "check the path");
	/* Merely opening a FIFO or a device can block, or act. */
	if (!S_ISREG(status.st_mode))
		return error_hint(error_new("%s is not a regular file", request->path), "name the program's own file");
	if (status.st_size == 0)
		return error_new("%s is cut or corrupt: it is empty", request->path);

	struct binary *binary = *out = ARENA_NEW(arena, struct binary);
	*binary = (struct binary){ .format = BINARY_HIDDEN, .mode = status.st_mode, .owner = status.st_uid };
	binary->path = arena_strdup(arena, request->path);
	binary->name = path_basename(binary->path);
	AUTO_CLOSE int fd = open(route, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	int code = errno;
	if (fd < 0 && code == EACCES && access(route, X_OK) == 0)
		return NULL;
	if (fd < 0)
		return error_hint(error_errno(code, "cannot open %s", binary->path),
				  "run dowse as a user who may read it");

	void *contents =
		fstat(fd, &status) < 0 ? MAP_FAILED : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (contents == MAP_FAILED)
		return error_errno(errno, "cannot read %s", binary->path);
	struct error *error = read_contents(arena, request, fd, reader_of(contents, status.st_size), binary);
	munmap(contents, status.st_size);
	return error;
}

bool binary_has_cpu(const struct binary *binary, const char *cpu)
{
	VEC_FOR (own, &binary->cpus) {
		if (text_equal(*own, cpu))
			return true;
	}
	return false;
}

const char *binary_cpu_list(struct arena *arena, const struct binary *binary)
{
	AUTO_BUF struct buf list = { 0 };
	VEC_FOR (cpu, &binary->cpus)
		buf_printf(&list, "%s%s", !list.size ? "" : cpu == VEC_LAST(&binary->cpus) ? " and " : ", ", *cpu);
	return arena_strdup(arena, buf_text(&list));
}
