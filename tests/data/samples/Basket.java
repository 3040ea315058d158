package shop;

import java.util.List;

/** What a customer hasn't paid for yet. */
public final class Basket implements Priced {
    private final List<Item> items;

    public Basket(List<Item> items) {
        this.items = List.copyOf(items);
    }

    @Override
    public int cents() {
        if (items.isEmpty()) {
            throw new IllegalStateException(
                "An empty basket " + "has no price.");
        } else if (items.size() == 1) {
            return items.get(0).cents();
        }
        return items.stream()
            .mapToInt(Item::cents)
            .sum();
    }
}
