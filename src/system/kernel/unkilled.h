/*
 * System calls that must get to their end even if dowse is killed.
 *
 * The kernel writes to no process's memory for a task that has SIGKILL pending. So if one comes while a uprobe is being
 * removed, or while a link of many is half attached, breakpoints stay in the target for good.
 */
#pragma once

/*
 * Runs the function in a process of its own, which shares dowse's memory and descriptors, and returns its result. The
 * function may take no lock, since a killed thread never gives one back.
 */
int call_unkilled(int (*function)(void *argument), void *argument);
