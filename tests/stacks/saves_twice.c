/* As V8's bytecode handlers do, code with no unwind information saves its caller's frame pointer in two places in turn.
 */
#include <alloca.h>

#include "fixture.h"

void saves_twice(void *unused);

__asm__(".text\n.type saves_twice, @function\nsaves_twice:\n"
	"push %rbp\npop %rbp\n"
	"push %rax\npush %rbp\npop %rbp\npop %rax\n"
	"ret\n.size saves_twice, . - saves_twice\n");

int main(int argc, UNUSED char **argv)
{
	saves_twice(alloca(4096 * (size_t)argc));
	STAY();
	return 0;
}
