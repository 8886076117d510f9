/*
 * One step of the walk through a suspended future, compiled both for BPF and for the host.
 *
 * src/binary/future compiles types to rows. A row may add a frame, moves the address, reads at most twice, and chooses
 * the next row. An async function takes one: its state chooses a row, which has the frame of that await and goes on
 * with the awaited future. Branches that are still to be walked wait on a stack.
 *
 * The frames form a tree, in which no node has two equal children, so equal branches merge. Its id is the sum of the
 * hashes of its paths, and so does not depend on the order in which branches were met.
 *
 * Whoever includes this file defines struct await_memory, await_read(), await_row_at() and await_index().
 */
#pragma once

#include "abi/await_rows.h"

struct await_memory;
AWAIT_INLINE bool await_read(struct await_memory *memory, uint64_t address, uint64_t size, uint64_t *out);
AWAIT_INLINE const struct await_row *await_row_at(struct await_memory *memory, uint64_t number);
/* `index`, which is below `count`, a power of two. */
AWAIT_INLINE uint64_t await_index(uint64_t index, uint64_t count);

AWAIT_INLINE void await_begin(struct await_walk *walk, uint64_t row, uint64_t address, uint64_t bias)
{
	walk->address = address;
	walk->bias = bias;
	walk->sum = 0;
	walk->row = row;
	walk->parent = 0;
	walk->fork_count = 0;
	walk->members_left = AWAIT_MEMBERS;
	walk->chain.count = 1;
	walk->chain.is_cut = true;
	walk->links[0].hash = 0;
	walk->links[0].last_child = 0;
}

AWAIT_INLINE uint64_t await_id(const struct await_walk *walk)
{
	return (walk->sum + walk->chain.is_cut) % CHAIN_HASHED | CHAIN_HASHED;
}

/* Makes the frame the parent of what follows. False if there is no room. */
AWAIT_INLINE bool await_add(struct await_walk *walk, uint32_t frame)
{
	const uint64_t parent = await_index(walk->parent, AWAIT_NODES);
	const uint32_t node = frame << 8 | parent;
	uint64_t sibling = walk->links[parent].last_child;
	for (int i = 0; i < AWAIT_SIBLINGS && sibling; i++) {
		sibling = await_index(sibling, AWAIT_NODES);
		if (walk->chain.nodes[sibling] == node) {
			walk->parent = sibling;
			return true;
		}
		sibling = walk->links[sibling].earlier_sibling;
	}
	if (walk->chain.count >= AWAIT_NODES)
		return false;
	const uint64_t added = await_index(walk->chain.count++, AWAIT_NODES);
	const uint64_t hash = await_hash(walk->links[parent].hash + frame);
	walk->chain.nodes[added] = node;
	walk->links[added].hash = hash;
	walk->links[added].last_child = 0;
	walk->links[added].earlier_sibling = walk->links[parent].last_child;
	walk->links[parent].last_child = added;
	walk->parent = added;
	walk->sum += hash;
	return true;
}

/* Takes up the next branch. False if there is none, and so the chain is whole. */
AWAIT_INLINE bool await_resume(struct await_walk *walk)
{
	if (!walk->fork_count) {
		walk->chain.is_cut = false;
		return false;
	}
	struct await_fork *fork = &walk->forks[await_index(walk->fork_count - 1, AWAIT_FORKS)];
	walk->address = fork->address;
	walk->key = fork->key;
	walk->row = fork->row;
	walk->parent = fork->parent;
	fork->address += fork->stride;
	fork->row += fork->row_stride;
	if (--fork->left == 0)
		walk->fork_count--;
	return true;
}

AWAIT_INLINE bool await_go(struct await_walk *walk, uint64_t row)
{
	walk->row = row;
	return true;
}

/* With `is_partial` there are more than `count` branches. */
AWAIT_INLINE bool await_fork(struct await_walk *walk, const struct await_row *row, uint64_t count, bool is_partial)
{
	if (walk->fork_count >= AWAIT_FORKS)
		return await_go(walk, ROW_MORE);
	if (count)
		walk->forks[await_index(walk->fork_count++, AWAIT_FORKS)] = (struct await_fork){
			.address = walk->address,
			.key = walk->key,
			.row = row->first,
			.left = count,
			.stride = row->stride,
			.row_stride = row->op == OP_FORK,
			.parent = walk->parent,
		};
	return is_partial ? await_go(walk, ROW_MORE) : await_resume(walk);
}

AWAIT_INLINE bool await_slice(struct await_memory *memory, struct await_walk *walk, const struct await_row *row,
			      uint64_t start)
{
	uint64_t words[2];
	if (!await_read(memory, walk->address + row->value, sizeof(uint64_t), words))
		return await_go(walk, ROW_UNREADABLE);
	const uint64_t length = words[0], count = length < walk->members_left ? length : walk->members_left;
	walk->members_left -= count;
	walk->address = start;
	return await_fork(walk, row, count, count < length);
}

AWAIT_INLINE bool await_link(struct await_walk *walk, const struct await_row *row, uint64_t next)
{
	walk->address = next;
	if (!walk->address)
		return await_resume(walk);
	if (!walk->members_left)
		return await_go(walk, ROW_MORE);
	walk->members_left--;
	return await_go(walk, row->first);
}

/* False once the walk is over. */
AWAIT_INLINE bool await_step(struct await_memory *memory, struct await_walk *walk)
{
	const struct await_row *row = await_row_at(memory, walk->row);
	if (row->frame && !await_add(walk, row->frame))
		return false;
	walk->address += row->offset;
	/* On the stack, since a hardened kernel takes a lock to check a copy into a map. */
	uint64_t words[2] = { 0 };
	if (row->size && !await_read(memory, walk->address + row->at, row->size, words))
		return await_go(walk, ROW_UNREADABLE);
	const uint64_t word = words[0];
	if (row->op == OP_SWITCH)
		return await_go(walk, row->first + (word - row->value < row->count ? word - row->value : row->count));
	switch (row->op) {
	case OP_GO:
		return await_go(walk, row->first);
	case OP_POINTER:
		walk->address = word;
		return await_go(walk, row->first);
	case OP_LINK:
		return await_link(walk, row, word);
	case OP_DYN:
		walk->address = word;
		walk->key = words[1] - walk->bias;
		return await_go(walk, row->first + (await_hash(walk->key) & row->value));
	case OP_MATCH:
		return await_go(walk, walk->key == row->value ? row->first : walk->row + 1);
	case OP_MASK:
		words[0] = 0;
		if (!await_read(memory, word, row->count, words))
			return await_go(walk, ROW_UNREADABLE);
		walk->key = words[0];
		return await_go(walk, row->first);
	case OP_UNLESS:
		return await_go(walk, walk->key & row->value ? ROW_NOTHING : row->first);
	case OP_FORK:
		return await_fork(walk, row, row->count, false);
	case OP_SLICE:
		return await_slice(memory, walk, row, word);
	default:
		return await_resume(walk);
	}
}
