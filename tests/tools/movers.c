/* Moves known numbers of bytes by the less usual system calls. It prints what it calls each descriptor, and its inode.
 */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define EXPECT(call, result) ((call) == (result) ? (void)0 : (perror(#call), exit(1)))

static char bytes[4096];

static void name(const char *label, int fd)
{
	struct stat status;
	fstat(fd, &status);
	fprintf(stderr, "%s %lu\n", label, (unsigned long)status.st_ino);
}

static void batches(void)
{
	int ends[2];
	socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
	name("batch-sender", ends[0]);
	name("batch-receiver", ends[1]);
	struct iovec parts[] = { { bytes, 100 }, { bytes, 200 } };
	struct mmsghdr messages[3] = { 0 };
	for (int i = 0; i < 3; i++)
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = parts, .msg_iovlen = i ? 2 : 1 };
	for (int i = 0; i < 10; i++) {
		EXPECT(sendmmsg(ends[0], messages, 3, 0), 3);
		EXPECT(recvmmsg(ends[1], messages, 1, MSG_PEEK, NULL), 1);
		EXPECT(recvmmsg(ends[1], messages, 3, 0, NULL), 3);
	}
}

static void short_buffers(void)
{
	int ends[2];
	socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
	name("cut-sender", ends[0]);
	name("cut-receiver", ends[1]);
	for (int i = 0; i < 4; i++)
		EXPECT(send(ends[0], bytes, 1000, 0), 1000);
	struct iovec parts[] = { { bytes, 3 }, { bytes, 7 } };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = parts, .msg_iovlen = 2 } };
	EXPECT(recv(ends[1], bytes, 500, MSG_PEEK), 500);
	EXPECT(recv(ends[1], bytes, 1, MSG_TRUNC), 1000);
	EXPECT(recv(ends[1], bytes, 2000, MSG_TRUNC), 1000);
	EXPECT(recvmsg(ends[1], &message.msg_hdr, MSG_TRUNC), 1000);
	EXPECT(recvmmsg(ends[1], &message, 1, MSG_TRUNC, NULL), 1);
}

/* A socket that is connected to itself. */
static void discards(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	EXPECT(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) });
	EXPECT(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	EXPECT(send(fd, bytes, 50, 0), 50);
	EXPECT(recv(fd, NULL, 30, MSG_TRUNC), 30);
	EXPECT(recv(fd, bytes, 30, 0), 20);
}

static void pipes(void)
{
	int first[2], second[2];
	EXPECT(pipe(first) | pipe(second), 0);
	name("first-pipe", first[0]);
	name("second-pipe", second[0]);
	EXPECT(vmsplice(first[1], &(struct iovec){ bytes, 64 }, 1, 0), 64);
	EXPECT(tee(first[0], second[1], 40, 0), 40);
	EXPECT(vmsplice(first[0], &(struct iovec){ bytes + 100, 64 }, 1, 0), 64);
}

/* The two files have one descriptor in turn. */
static void files(void)
{
	for (int i = 1; i <= 2; i++) {
		int fd = open(i == 1 ? "one" : "two\n", O_RDWR | O_CREAT, 0600);
		EXPECT(pwritev2(fd, &(struct iovec){ bytes, 11 * i }, 1, 0, 0), 11 * i);
		EXPECT(preadv2(fd, &(struct iovec){ bytes, 100 }, 1, 0, 0), 11 * i);
		close(fd);
	}
}

static void without_files(void)
{
	struct iovec here = { bytes, 17 }, there = { bytes + 100, 17 };
	EXPECT(process_vm_readv(getpid(), &here, 1, &there, 1, 0), 17);
	struct {
		long type;
		char text[32];
	} message = { .type = 1 };
	int queue = msgget(IPC_PRIVATE, 0600);
	EXPECT(msgsnd(queue, &message, 23, 0), 0);
	EXPECT(msgrcv(queue, &message, sizeof(message.text), 0, 0), 23);
	msgctl(queue, IPC_RMID, NULL);

	aio_context_t context = 0;
	EXPECT(syscall(SYS_io_setup, 1, &context), 0);
	EXPECT(syscall(SYS_io_submit, context, 0, NULL), 0);
}

int main(void)
{
	batches();
	short_buffers();
	discards();
	pipes();
	files();
	without_files();
	return 0;
}
