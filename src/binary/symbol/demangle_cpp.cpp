/*
 * libiberty cannot read what clang has written since 18 for concepts and many other templates. LLVM's parser can, and
 * is all in headers, so dowse links neither LLVM nor a C++ library. It builds a tree through an allocator of ours,
 * which is where parameters are left out: also those of the function around a lambda, and of a thunk's target.
 */
#include "binary/symbol/demangle_cpp.h"

#include <cstddef>
#include <llvm/Demangle/ItaniumDemangle.h>
#include <tuple>

using namespace llvm::itanium_demangle;

/* The nodes' classes refer to these parts of the C++ library, though no node is ever deleted or half built. */
extern "C" __attribute__((weak)) void __cxa_pure_virtual()
{
	abort();
}

#ifdef __clang__
#pragma clang diagnostic ignored "-Winline-new-delete"
#endif
extern inline __attribute__((gnu_inline, always_inline)) void operator delete(void *) noexcept
{
	abort();
}

/* The one rule that is not in the headers. It skips "_" and a digit, or "__", a number and "_". */
const char *llvm::itanium_demangle::parse_discriminator(const char *start, const char *end)
{
	auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
	if (end - start < 2 || start[0] != '_')
		return start;
	if (start[1] != '_')
		return is_digit(start[1]) ? start + 2 : start;
	const char *after = std::find_if_not(start + 2, end, is_digit);
	return after != end && *after == '_' ? after + 1 : start;
}

namespace
{

constexpr unsigned DEPTH_MAX = 512;
constexpr size_t COST_MAX = 1 << 20; /* Roughly in bytes of text. */
constexpr size_t COST_OF_NODE = 4;

class Builder
{
	struct alignas(std::max_align_t) Block {
		Block *next;
	};
	alignas(std::max_align_t) char first[8192];
	size_t used = 0;
	Block *blocks = nullptr;

	void *allocate(size_t size)
	{
		size = (size + sizeof(Block) - 1) / sizeof(Block) * sizeof(Block);
		if (size <= sizeof(first) - used)
			return first + std::exchange(used, used + size);
		void *memory = malloc(sizeof(Block) + size);
		if (!memory)
			abort();
		blocks = new (memory) Block{ blocks };
		return blocks + 1;
	}

	template <typename T, typename... Parts> T *build(Parts &&...parts)
	{
		return new (allocate(sizeof(T))) T(std::forward<Parts>(parts)...);
	}

	/* As GNU's tools write it: {lambda(int)#2}. The first has no number in the symbol, and the second has 0. */
	Node *numbered(const char *opening, NodeArray middle, const char *closing, std::string_view digits)
	{
		constexpr size_t SIZE = 32;
		unsigned long number = 0;
		for (char digit : digits)
			number = number * 10 + (digit - '0');
		char *end = static_cast<char *>(allocate(SIZE));
		snprintf(end, SIZE, "%s#%lu}", closing, digits.empty() ? 1 : number + 2);
		return build<SpecialName>(opening, build<PostfixQualifiedType>(build<NodeArrayNode>(middle), end));
	}

      public:
	size_t longest_pack = 1;

	~Builder()
	{
		while (blocks)
			free(std::exchange(blocks, blocks->next));
	}

	void *allocateNodeArray(size_t count)
	{
		return allocate(count * sizeof(Node *));
	}

	template <typename T, typename... Parts> Node *makeNode(Parts &&...parts)
	{
		[[maybe_unused]] auto all = std::tie(parts...);
		if constexpr (std::is_same_v<T, FunctionEncoding>)
			return std::get<1>(all);
		else if constexpr (std::is_same_v<T, DotSuffix>)
			return std::get<0>(all);
		else if constexpr (std::is_same_v<T, ClosureTypeName>)
			return numbered("{lambda(", std::get<2>(all), ")", std::get<4>(all));
		else if constexpr (std::is_same_v<T, UnnamedTypeName>)
			return numbered("{unnamed type", {}, "", std::get<0>(all));
		if constexpr (std::is_same_v<T, NameWithTemplateArgs>) {
			std::string_view name = std::get<0>(all)->getBaseName();
			if (name == "operator<" || name == "operator<<")
				return build<T>(build<PostfixQualifiedType>(std::get<0>(all), " "), std::get<1>(all));
		}
		if constexpr (std::is_same_v<T, ParameterPack>)
			longest_pack = std::max(longest_pack, std::get<0>(all).size());
		return build<T>(std::forward<Parts>(parts)...);
	}
};

/* LLVM's own would follow a symbol to any depth. These three rules have the large stack frames. */
class Parser : public AbstractManglingParser<Parser, Builder>
{
	using Base = AbstractManglingParser<Parser, Builder>;
	unsigned depth = 0;

	template <typename Rule> Node *nested(Rule rule)
	{
		ScopedOverride<unsigned> deeper(depth, depth + 1);
		return depth > DEPTH_MAX ? nullptr : rule();
	}

      public:
	using Base::Base;

	Node *parseType()
	{
		return nested([this] { return Base::parseType(); });
	}

	Node *parseExpr()
	{
		return nested([this] { return Base::parseExpr(); });
	}

	Node *parseEncoding(bool with_parameters = true)
	{
		return nested([=] { return Base::parseEncoding(with_parameters); });
	}
};

/* Nodes are shared, so a short symbol can stand for gigabytes, and printing cannot be stopped. This goes first. */
struct Meter {
	size_t longest_pack;
	size_t cost = 0;
	size_t repeats = 1;
	unsigned depth = 0;

	void add(std::string_view text)
	{
		cost += repeats * text.size();
	}

	void add(NodeArray nodes)
	{
		for (const Node *node : nodes)
			add(node);
	}

	void add(const Node *node)
	{
		ScopedOverride<unsigned> deeper(depth, depth + 1);
		cost += depth > DEPTH_MAX ? COST_MAX : repeats * COST_OF_NODE;
		if (node && cost < COST_MAX)
			node->visit([this](auto *exact) { this->add_parts(exact); });
	}

	template <typename T> std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>> add(T)
	{
	}

	void add_parts(const ForwardTemplateReference *node)
	{
		add(node->Ref);
	}

	template <typename T> void add_parts(const T *node)
	{
		bool expands = std::is_same_v<T, ParameterPackExpansion> || std::is_same_v<T, FoldExpr> ||
			       std::is_same_v<T, SizeofParamPackExpr>;
		ScopedOverride<size_t> more(repeats, expands ? repeats * longest_pack : repeats);
		node->match([this](auto... parts) { (this->add(parts), ...); });
	}
};

} // namespace

char *demangle_cpp(const char *symbol, size_t length)
{
	Parser parser(symbol, symbol + length);
	const Node *name = parser.parse(false);
	Meter meter{ parser.ASTAllocator.longest_pack };
	meter.add(name);
	if (!name || meter.cost >= COST_MAX)
		return nullptr;
	OutputBuffer text;
	name->print(text);
	text += '\0';
	return text.getBuffer();
}
