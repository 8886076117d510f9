/*
 * Asks a server on loopback for /health, over connections that each have one request at a time, and counts the answers.
 * A request that is due while all are busy goes as soon as one is free. Usage: http-load PORT CONNECTIONS RATE SECONDS
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 1024 };

static const char request[] = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int connect_to(uint16_t port, int epoll)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN, .data.fd = fd }))
		err(1, "cannot connect");
	return fd;
}

/* The server sends so short an answer in one piece. */
static void take_answer(int fd)
{
	char answer[512] = "";
	if (read(fd, answer, sizeof(answer) - 1) <= 0 || !strstr(answer, " 200 OK") || !strstr(answer, "\r\n\r\nok\n"))
		errx(1, "a wrong answer: %s", answer);
}

int main(int argc, char **argv)
{
	long connections = argc == 5 ? strtol(argv[2], NULL, 10) : 0;
	if (connections < 1 || connections > MOST_CONNECTIONS)
		errx(2, "usage: http-load PORT CONNECTIONS RATE SECONDS");
	double rate = strtod(argv[3], NULL);
	double seconds = strtod(argv[4], NULL);
	int epoll = epoll_create1(0);
	int idle[MOST_CONNECTIONS];
	int idle_count = 0;
	while (idle_count < connections)
		idle[idle_count++] = connect_to((uint16_t)strtol(argv[1], NULL, 10), epoll);

	long sent = 0;
	long answered = 0;
	for (double start = now(), elapsed; (elapsed = now() - start) < seconds;) {
		for (; idle_count && (double)sent < elapsed * rate; sent++) {
			if (write(idle[--idle_count], request, strlen(request)) < 0)
				err(1, "cannot send");
		}
		struct epoll_event events[MOST_CONNECTIONS];
		const struct timespec gap = { .tv_nsec = idle_count ? (long)(1e9 / rate) : 1000000 };
		int count = epoll_pwait2(epoll, events, MOST_CONNECTIONS, &gap, NULL);
		for (int i = 0; i < count; i++, answered++) {
			take_answer(events[i].data.fd);
			idle[idle_count++] = events[i].data.fd;
		}
	}
	printf("answers: %ld\n", answered);
	return 0;
}
