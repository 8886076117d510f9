/* The sites of the syscall provider's hooks. A call's site is its number. */
#pragma once

enum {
	/* Above every number that has a name, with the numbers that a newer kernel may use in between. */
	SYSCALL_SITE_UNKNOWN = 512,
	SYSCALL_SITE_32BIT,
};

/* The argument that holds the number of the call, in the probes of those two sites. */
enum { SYSCALL_NUMBER_ARG = 6 };
/* The argument that holds syscall_kinds(), which is also the data of a site. */
enum { SYSCALL_KINDS_ARG = 7 };
