/* Shared with bpf/kernel_lookup.c. */
#pragma once

/* The kernel's longest name is 512 bytes. Two numbers and a module's name follow it. */
enum { KERNEL_LOOKUP_SIZE = 1024 };
