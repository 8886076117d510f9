/* The same for the locks of C++. */
#include "contend.h"

#include <barrier>
#include <future>
#include <latch>
#include <mutex>
#include <semaphore>
#include <shared_mutex>

namespace shop
{
std::mutex orders;
std::timed_mutex stock;
std::shared_mutex prices;
std::promise<void> delivery;
std::latch opening(1);
std::barrier meeting(2);
std::binary_semaphore till(0);
} // namespace shop

template <typename Lock> FRAME static void hold(void *lock)
{
	static_cast<Lock *>(lock)->lock();
}

template <typename Lock> FRAME static void release(void *lock)
{
	static_cast<Lock *>(lock)->unlock();
}

int main()
{
	using namespace shop;
	holder("shop::orders", 3, &orders, hold<std::mutex>, release<std::mutex>,
	       [](void *) { std::lock_guard guard(orders); });
	holder("shop::stock", 4, &stock, hold<std::timed_mutex>, release<std::timed_mutex>,
	       [](void *) { std::unique_lock guard(stock, std::chrono::hours(1)); });
	holder("shop::prices", 5, &prices, hold<std::shared_mutex>, release<std::shared_mutex>,
	       [](void *) { std::shared_lock guard(prices); });
	holder(
		"future", 1, nullptr, [](void *) {}, [](void *) { delivery.set_value(); },
		[](void *) { delivery.get_future().wait(); });
	holder(
		"barrier", 1, nullptr, [](void *) {}, [](void *) { opening.count_down(); },
		[](void *) { opening.wait(); });
	holder(
		"barrier", 2, nullptr, [](void *) {}, [](void *) { (void)meeting.arrive(); },
		[](void *) { meeting.arrive_and_wait(); });
	holder(
		"semaphore", 2, nullptr, [](void *) {}, [](void *) { till.release(); }, [](void *) { till.acquire(); });
}
