/*
 * On other systems -G rewrites the program's objects and adds the code that registers their probes. Here the header's
 * macros have already put all that a tracer needs into those objects, so the one that -G adds is empty. It only has to
 * do no harm: a linker takes an object that says nothing to need an executable stack, and to lack branch protection.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "d/stub/parts.h"

enum { PROPERTY_NAME = 1, STACK_NAME = 20, NAMES_NAME = 36, SECTION_COUNT = 4, BOTH_PROTECTIONS = 3 };

static const char section_names[] = "\0.note.gnu.property\0.note.GNU-stack\0.shstrtab";

struct writer {
	struct buf *out;
	uint16_t machine;
	uint32_t flags;
	size_t word_size;
};

static void put(struct writer *writer, uint64_t value, size_t size)
{
	buf_add(writer->out, &value, size);
}

static void put_word(struct writer *writer, uint64_t value)
{
	put(writer, value, writer->word_size);
}

static void pad_to(struct writer *writer, size_t offset)
{
	buf_repeat(writer->out, 0, offset - writer->out->size);
}

static void put_header(struct writer *writer, size_t section_table)
{
	bool is_64_bit = writer->word_size == 8;
	const char identity[EI_NIDENT] = {
		ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, is_64_bit ? ELFCLASS64 : ELFCLASS32, ELFDATA2LSB, EV_CURRENT
	};
	buf_add(writer->out, identity, sizeof(identity));
	put(writer, ET_REL, 2);
	put(writer, writer->machine, 2);
	put(writer, EV_CURRENT, 4);
	put_word(writer, 0); /* No entry point... */
	put_word(writer, 0); /* ...and no segments. */
	put_word(writer, section_table);
	put(writer, writer->flags, 4);
	put(writer, is_64_bit ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr), 2);
	put(writer, 0, 4);
	put(writer, is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr), 2);
	put(writer, SECTION_COUNT, 2);
	put(writer, SECTION_COUNT - 1, 2);
}

/* Indirect branch tracking and the shadow stack; on arm64, branch targets and pointer authentication. */
static void put_property_note(struct writer *writer)
{
	bool is_x86 = writer->machine == EM_X86_64 || writer->machine == EM_386;
	if (!is_x86 && writer->machine != EM_AARCH64)
		return;
	const Elf64_Nhdr header = { sizeof(ELF_NOTE_GNU), 8 + writer->word_size, NT_GNU_PROPERTY_TYPE_0 };
	buf_add(writer->out, &header, sizeof(header));
	buf_add(writer->out, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU));
	put(writer, is_x86 ? GNU_PROPERTY_X86_FEATURE_1_AND : GNU_PROPERTY_AARCH64_FEATURE_1_AND, 4);
	put(writer, 4, 4);
	put_word(writer, BOTH_PROTECTIONS);
}

static void put_section(struct writer *writer, Elf64_Shdr section)
{
	put(writer, section.sh_name, 4);
	put(writer, section.sh_type, 4);
	put_word(writer, section.sh_flags);
	put_word(writer, 0);
	put_word(writer, section.sh_offset);
	put_word(writer, section.sh_size);
	put(writer, 0, 8);
	put_word(writer, section.sh_addralign);
	put_word(writer, 0);
}

/* The program may be for another machine. Archives and LTO bitcode do not say. */
static struct error *follow_operand(const char *path, struct writer *writer)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	union {
		Elf32_Ehdr narrow;
		Elf64_Ehdr wide;
	} header;
	ssize_t size = fd < 0 ? -1 : read(fd, &header, sizeof(header));
	if (size < 0)
		return error_errno(errno, "cannot read %s", path);
	if (size != sizeof(header) || memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	if (header.wide.e_ident[EI_DATA] != ELFDATA2LSB)
		return error_new("%s is big-endian, which is not supported", path);
	bool is_64_bit = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
	writer->machine = header.wide.e_machine;
	writer->flags = is_64_bit ? header.wide.e_flags : header.narrow.e_flags;
	writer->word_size = is_64_bit ? 8 : 4;
	return NULL;
}

struct error *stub_add_object(const struct stub_request *request, struct buf *out)
{
	bool is_narrow = request->options->ilp32;
#ifdef __aarch64__
	struct writer writer = { out, is_narrow ? EM_ARM : EM_AARCH64, is_narrow ? EF_ARM_EABI_VER5 : 0,
				 is_narrow ? 4 : 8 };
#else
	struct writer writer = { out, is_narrow ? EM_386 : EM_X86_64, 0, is_narrow ? 4 : 8 };
#endif
	VEC_FOR (operand, &request->operands)
		TRY(follow_operand(*operand, &writer));

	enum { NOTE_OFFSET = 64, NAMES_OFFSET = 96, TABLE_OFFSET = 144 };
	_Static_assert(NAMES_OFFSET + sizeof(section_names) <= TABLE_OFFSET, "the names fit");
	put_header(&writer, TABLE_OFFSET);
	pad_to(&writer, NOTE_OFFSET);
	put_property_note(&writer);
	size_t note_size = out->size - NOTE_OFFSET;
	pad_to(&writer, NAMES_OFFSET);
	buf_add(out, section_names, sizeof(section_names));
	pad_to(&writer, TABLE_OFFSET);

	put_section(&writer, (Elf64_Shdr){ 0 });
	put_section(&writer, (Elf64_Shdr){ PROPERTY_NAME, SHT_NOTE, SHF_ALLOC, .sh_offset = NOTE_OFFSET,
					   .sh_size = note_size, .sh_addralign = writer.word_size });
	put_section(&writer, (Elf64_Shdr){ STACK_NAME, SHT_PROGBITS, .sh_offset = NAMES_OFFSET, .sh_addralign = 1 });
	put_section(&writer, (Elf64_Shdr){ NAMES_NAME, SHT_STRTAB, .sh_offset = NAMES_OFFSET,
					   .sh_size = sizeof(section_names), .sh_addralign = 1 });
	return NULL;
}
