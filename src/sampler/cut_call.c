/*
 * To the kernel a stop is a signal, and most calls restart after one. Two kinds do not.
 *
 * Some fail with EINTR. A code put in its place tells the kernel to restart them, unless a signal handler runs.
 *
 * Others have moved a part of their bytes, and return that count. They are made again for the rest, and the counts are
 * added. A tracer could do the adding, but if it died meanwhile the program would get the second count alone, and send
 * some bytes twice. So the thread does it, in a few instructions that go into the unused end of its vDSO.
 */
#include "sampler/cut_call.h"

#ifdef __x86_64__

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/text.h"
#include "system/process/proc.h"
#include "system/process/tracee.h"

/* A goroutine may have only some hundreds of bytes of stack to spare, which limits the vectors. */
enum { RED_ZONE = 128, MOST_VECTORS = 8, PAGE = 4096, SYSCALL_SIZE = 2 };

/* Below the red zone, in the order in which `finisher` pops it. */
struct frame {
	uint64_t done, rdi, rsi, rdx, rip, rsp;
	struct iovec vectors[MOST_VECTORS];
	struct msghdr message;
};

/* A system call overwrites rcx anyway. */
static const union {
	uint8_t bytes[24];
	long words[3];
} finisher = { {
	0x0f, 0x05,	  /* syscall */
	0x48, 0x85, 0xc0, /* test %rax, %rax */
	0x79, 0x02,	  /* jns 1f */
	0x31, 0xc0,	  /* xor %eax, %eax */
	0x59,		  /* 1: pop %rcx */
	0x48, 0x01, 0xc8, /* add %rcx, %rax */
	0x5f, 0x5e, 0x5a, /* pop %rdi; pop %rsi; pop %rdx */
	0x59, 0x5c,	  /* pop %rcx; pop %rsp */
	0xff, 0xe1,	  /* jmp *%rcx */
} };

static bool read_memory(pid_t tid, uint64_t address, void *out, size_t size)
{
	struct iovec ours = { out, size }, theirs = { (void *)address, size };
	return process_vm_readv(tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

static bool fails_at_any_signal(uint64_t number)
{
	static const unsigned calls[] = {
		SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2,   SYS_rt_sigtimedwait, SYS_semop,
		SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,	   SYS_accept4,
		SYS_read,	SYS_readv,	  SYS_recvfrom,	      SYS_recvmsg,	   SYS_recvmmsg,
		SYS_write,	SYS_writev,	  SYS_sendto,	      SYS_sendmsg,	   SYS_sendmmsg,
	};
	for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
		if (number == calls[i])
			return true;
	}
	return false;
}

/* Every 64-bit process has the same vDSO as dowse. 0 if there is no room. */
static uint64_t finisher_offset(void)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	uint64_t size = header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0;
	return size + sizeof(finisher) <= align_up(size, PAGE) ? align_up(size, PAGE) - sizeof(finisher) : 0;
}

/* Its address, or 0. */
static uint64_t install_finisher(pid_t tid)
{
	const uint64_t vdso = auxiliary_value(tid, AT_SYSINFO_EHDR), address = vdso + finisher_offset();
	long words[ARRAY_LEN(finisher.words)];
	if (!vdso || address == vdso || !read_memory(tid, address, words, sizeof(words)))
		return 0;
	for (size_t i = 0; i < ARRAY_LEN(words); i++) {
		if (words[i] != finisher.words[i] &&
		    (words[i] || ptrace(PTRACE_POKETEXT, tid, address + i * sizeof(long), finisher.words[i]) < 0))
			return 0;
	}
	return address;
}

static bool is_blocking(pid_t tid, int fd)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fdinfo/%d", tid, fd);
	AUTO_BUF struct buf info = { 0 };
	error_free(file_read_all(path, 1 << 16, &info));
	const char *flags = strstr(buf_text(&info), "flags:");
	return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

static bool is_stream_socket(const char *path)
{
	char protocol[32] = "";
	getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
	return text_starts_with(protocol, "TCP") || text_equal(protocol, "UNIX-STREAM");
}

/* /dev/zero, /dev/full, /dev/random and /dev/urandom. */
static bool is_endless(const struct stat *file)
{
	unsigned device = minor(file->st_rdev);
	return S_ISCHR(file->st_mode) && major(file->st_rdev) == 1 && (device == 5 || (device >= 7 && device <= 9));
}

/* Whether the call would have gone on until it had moved all its bytes. */
static bool moves_all(pid_t tid, const struct user_regs_struct *call)
{
	const uint64_t number = call->orig_rax;
	if (number == SYS_getrandom)
		return true;
	const uint64_t flags = number == SYS_sendmsg				? call->rdx
			       : number == SYS_sendto || number == SYS_recvfrom ? call->r10
										: 0;
	AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", tid, (int)call->rdi);
	struct stat file;
	if (flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ZEROCOPY) || stat(path, &file) != 0)
		return false;
	if (number == SYS_read)
		return is_endless(&file);
	if (number == SYS_recvfrom && !(flags & MSG_WAITALL && is_stream_socket(path)))
		return false;
	return (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || S_ISCHR(file.st_mode)) &&
	       is_blocking(tid, call->rdi);
}

/* Such a signal cuts the call short with or without us. */
static bool will_run_handler(pid_t tid, int signal)
{
	uint64_t pending = status_number(tid, "SigPnd", 16) | status_number(tid, "ShdPnd", 16);
	pending = (pending & ~status_number(tid, "SigBlk", 16)) | (signal ? 1ULL << (signal - 1) : 0);
	return pending & status_number(tid, "SigCgt", 16);
}

static bool may_cancel(const struct elf_file *elf)
{
	struct elf_symbol symbol;
	for (uint64_t i = 1; elf_dynamic_symbol(elf, i, &symbol); i++) {
		if (symbol.section == SHN_UNDEF && text_equal(symbol.name, "pthread_cancel"))
			return true;
	}
	uint64_t soname;
	if (elf->interpreter || elf_dynamic_value(elf, DT_SONAME, &soname) ||
	    elf_dynamic_value(elf, DT_NEEDED, &soname))
		return false;
	return elf_find_section(elf, ".symtab") ? elf_find_symbol(elf, "pthread_cancel", &symbol)
						: !elf_find_section(elf, ".go.buildinfo");
}

/* Cancelling a thread unwinds it from where it is. The finisher has no rules for that, so no destructor would run. */
static bool may_be_cancelled(struct spaces *spaces, pid_t tid)
{
	if (status_number(tid, "Threads", 10) == 1)
		return false;
	const struct space *space = spaces_find(spaces, thread_process(tid), SPACES_NOW);
	if (!space)
		return true;
	VEC_FOR (mapping, space_mappings(space)) {
		if (mapping->image && mapping->image->elf && may_cancel(mapping->image->elf))
			return true;
	}
	return false;
}

/* Fills in the vectors that are left after `frame->done` bytes, and returns how many. */
static size_t skip_vectors(pid_t tid, uint64_t address, uint64_t count, struct frame *frame)
{
	struct iovec all[IOV_MAX];
	if (count > IOV_MAX || !read_memory(tid, address, all, count * sizeof(*all)))
		return 0;
	size_t left = 0;
	for (uint64_t i = 0, skip = frame->done; i < count && left < MOST_VECTORS; i++) {
		uint64_t skipped = MIN(skip, all[i].iov_len);
		skip -= skipped;
		if (skipped < all[i].iov_len)
			frame->vectors[left++] =
				(struct iovec){ (char *)all[i].iov_base + skipped, all[i].iov_len - skipped };
	}
	return left;
}

static bool skip_bytes(unsigned long long *buffer, unsigned long long *size, uint64_t done)
{
	if (done >= *size)
		return false;
	*buffer += done;
	*size -= done;
	return true;
}

/* Changes the arguments to ask for the rest. False if there is none. `at` is where the frame will be. */
static bool ask_for_rest(pid_t tid, struct user_regs_struct *call, struct frame *frame, uint64_t at)
{
	struct msghdr message;
	switch (call->orig_rax) {
	case SYS_getrandom:
		return skip_bytes(&call->rdi, &call->rsi, frame->done);
	case SYS_read:
	case SYS_write:
	case SYS_sendto:
	case SYS_recvfrom:
		return skip_bytes(&call->rsi, &call->rdx, frame->done);
	case SYS_writev:
		call->rdx = skip_vectors(tid, call->rsi, call->rdx, frame);
		call->rsi = at + offsetof(struct frame, vectors);
		return call->rdx;
	case SYS_sendmsg:
		/* Its ancillary data has gone with the first byte. */
		if (!read_memory(tid, call->rsi, &message, sizeof(message)))
			return false;
		frame->message.msg_iov = (void *)(at + offsetof(struct frame, vectors));
		frame->message.msg_iovlen = skip_vectors(tid, (uint64_t)message.msg_iov, message.msg_iovlen, frame);
		call->rsi = at + offsetof(struct frame, message);
		return frame->message.msg_iovlen;
	default:
		return false;
	}
}

static void finish_call(struct spaces *spaces, pid_t tid, int signal, const struct user_regs_struct *cut)
{
	struct frame frame = {
		.done = cut->rax, .rdi = cut->rdi, .rsi = cut->rsi, .rdx = cut->rdx, .rip = cut->rip, .rsp = cut->rsp
	};
	struct user_regs_struct rest = *cut;
	rest.rsp = (cut->rsp - RED_ZONE - sizeof(frame)) & -sizeof(uint64_t);
	uint8_t instruction[SYSCALL_SIZE];
	if (!ask_for_rest(tid, &rest, &frame, rest.rsp) || !moves_all(tid, cut) || will_run_handler(tid, signal) ||
	    may_be_cancelled(spaces, tid) || !read_memory(tid, cut->rip - SYSCALL_SIZE, instruction, SYSCALL_SIZE) ||
	    memcmp(instruction, finisher.bytes, SYSCALL_SIZE) != 0)
		return;
	rest.rip = install_finisher(tid);
	rest.rax = cut->orig_rax;
	rest.orig_rax = -1;
	struct iovec ours = { &frame, sizeof(frame) }, theirs = { (void *)rest.rsp, sizeof(frame) };
	/* Only a thread that has been killed can fail the last step. */
	if (rest.rip && process_vm_writev(tid, &ours, 1, &theirs, 1, 0) == sizeof(frame))
		(void)!tracee_set_registers(tid, &rest);
}

bool cut_call_unwrap(pid_t tid)
{
	struct user_regs_struct now;
	if (!tracee_get_registers(tid, &now))
		return true;
	uint8_t code[sizeof(finisher)];
	const uint64_t start = align_up(now.rip + 1, PAGE) - sizeof(finisher);
	if (now.rip < start || !read_memory(tid, start, code, sizeof(code)) ||
	    memcmp(code, &finisher, sizeof(code)) != 0)
		return true;
	struct frame frame;
	if (now.rip != start + SYSCALL_SIZE || (int64_t)now.orig_rax < 0 ||
	    !read_memory(tid, now.rsp, &frame, sizeof(frame)))
		return false;
	now.rax = frame.done + MAX((int64_t)now.rax, 0);
	now.rdi = frame.rdi;
	now.rsi = frame.rsi;
	now.rdx = frame.rdx;
	now.rip = frame.rip;
	now.rsp = frame.rsp;
	return tracee_set_registers(tid, &now);
}

void cut_call_mend(struct spaces *spaces, pid_t tid, int signal)
{
	enum { ERESTARTNOHAND = 514 };
	struct user_regs_struct registers;
	if (!cut_call_unwrap(tid) || !tracee_get_registers(tid, &registers))
		return;
	if ((int64_t)registers.rax > 0)
		finish_call(spaces, tid, signal, &registers);
	else if ((int64_t)registers.rax == -EINTR && fails_at_any_signal(registers.orig_rax))
		ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
}

#else

void cut_call_mend(UNUSED struct spaces *spaces, UNUSED pid_t tid, UNUSED int signal)
{
}

bool cut_call_unwrap(UNUSED pid_t tid)
{
	return true;
}

#endif
