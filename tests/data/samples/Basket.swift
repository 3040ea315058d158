import Foundation

struct Basket: Codable {
    private(set) var items: [Item] = []

    var cents: Int {
        items.reduce(0) { sum, item in
            sum + item.cents
        }
    }

    mutating func add(_ item: Item?) throws {
        guard let item = item else {
            throw ShopError.missing("item \(items.count + 1)")
        }
        switch item.kind {
        case .food:
            items.insert(item, at: 0)
        default:
            items.append(item)
        }
    }
}
