#include <algorithm>
#include <vector>

namespace shop {

template <typename Item>
class Basket {
public:
    explicit Basket(std::vector<Item> items)
        : items_(std::move(items)) {}

    bool has_gift() const {
        return std::any_of(items_.begin(), items_.end(), [](const Item& item) {
            return item.note == R"(gift :))";
        });
    }

private:
    std::vector<Item> items_;
};

}  // namespace shop
