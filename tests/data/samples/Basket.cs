using System.Linq;

namespace Shop;

public class Basket
{
    const string Folder = @"C:\Shop\";

    public List<Item> Items { get; } = new();

    /// <summary>Saves what's in it.</summary>
    [Obsolete("Use Store")]
    public async Task Save(string name)
    {
        var lines = Items
            .Where(item => item.Cents > 0)
            .Select(item => $"{item.Name}: {item.Cents}");
        try
        {
            await File.WriteAllLinesAsync(Folder + name, lines);
        }
        finally
        {
            Items.Clear();
        }
    }
}
