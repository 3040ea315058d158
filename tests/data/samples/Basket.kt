package shop

data class Item(
    val name: String,
    val cents: Int = 0,
)

class Basket(private val items: List<Item>) {
    fun receipt(): String {
        val lines = items.joinToString("\n") { item ->
            "${item.name.padEnd(20, '.')} ${item.cents}"
        }
        return when (items.size) {
            0 -> "Nothing's here"
            else -> """
                Your receipt:
                $lines
            """.trimIndent()
        }
    }
}
