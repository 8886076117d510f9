// Throws twice and catches both, and allocates with new.
#include <stdexcept>
#include <unistd.h>

namespace parser
{

[[gnu::noipa]] void check(int n)
{
	if (n % 2)
		throw std::runtime_error("odd");
}

} // namespace parser

namespace
{

[[gnu::noipa]] void nap(int ms)
{
	usleep(ms * 1000);
	asm volatile("");
}

} // namespace

// Ends by jumping to nap().
template <int ms> [[gnu::noipa]] void rest()
{
	nap(ms);
}

int main()
{
	int caught = 0;
	for (int n = 0; n < 5; n++) {
		try {
			parser::check(n);
		} catch (const std::exception &) {
			caught++;
		}
	}
	rest<2>();
	return caught == 2 ? 0 : 1;
}
