/* A second opinion on an address that a table gives. Each reason fits "cannot enable PROBE: REASON". */
#pragma once

#include "binary/object/instruction.h"
#include "trace/provider/user/module.h"

/*
 * For the start of a function or a cold part, by its symbol or its unwind rules. `size` may be 0 if it is not known.
 * Returns why no probe may go there, or NULL.
 */
const char *confirm_start(struct module *module, uint64_t address, uint64_t size);
/* The same for a USDT note's nop and semaphore. */
const char *confirm_note(struct module *module, const struct usdt_note *note);
/* For a note that has a long nop: whether every thread that runs it has just run the note's own. */
bool confirm_long_nop(struct module *module, const struct usdt_note *note);

/* For an instruction that was recognised by its bytes: where the one before it starts, if a probe can go there. */
MUST_USE bool confirm_previous(struct module *module, uint64_t address, uint64_t *out);
/*
 * For a word that should be a return address: whether it follows a call, and starts more code of the same function.
 * `call` is where that starts, or 0 if no probe can go there.
 */
MUST_USE bool confirm_return_address(struct module *module, uint64_t address, uint64_t *call);
/* Why a probe in the middle of a function would do harm here, or NULL. */
const char *confirm_nop(const struct instruction *instruction);
