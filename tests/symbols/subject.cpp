/* The kinds of C++ name that are hard to show. Run with no arguments, it calls each by_ function once. */
static volatile long total;

#define APART __attribute__((noinline))
#define WITHIN __attribute__((always_inline))

template <typename T>
concept Small = sizeof(T) <= 8;

template <bool> struct only_if {
};
template <> struct only_if<true> {
	using type = int;
};

namespace shop
{
template <Small T> APART void by_concept(T value)
{
	total = total + value;
}

template <typename T>
requires Small<T> APART void by_clause(T value)
{
	total = total - value;
}

template <typename T, typename only_if<Small<T>>::type = 0> APART void by_default(T value)
{
	total = total ^ value;
}

namespace
{
struct Scale {
	WITHIN void weigh(long value)
	{
		total = total * value;
	}
};
} // namespace

APART void checkout(long count, const char *name)
{
	auto apart = [](long value) APART { total = total | value; };
	auto within = [name](long value) WITHIN { Scale().weigh(value + *name); };
	apart(count);
	within(count);
}
} // namespace shop

int main(int argc, char **argv)
{
	shop::by_concept(argc);
	shop::by_clause(argc);
	shop::by_default(argc);
	shop::checkout(argc, argv[0]);
}
