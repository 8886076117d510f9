// The C of switcher.go. A file that exports a function to C may not define any.
package main

// void calledBack(void);
// __attribute__((noinline)) void c_work(void) { for (long i = 0; i < 100000000; i++) __asm__ volatile(""); }
// __attribute__((noinline)) void c_calls_back(void) { calledBack(); __asm__ volatile(""); }
import "C"
