-- A basket's rows go with it.
CREATE TABLE items (
    id integer PRIMARY KEY,
    basket integer REFERENCES baskets (id) ON DELETE CASCADE,
    name text NOT NULL DEFAULT 'baker''s dozen',
    cents integer CHECK (cents >= 0)
);

SELECT b.owner, sum(i.cents) AS cents
FROM baskets AS b
    JOIN items AS i ON i.basket = b.id
WHERE b.id IN (
    SELECT basket FROM payments WHERE folder <> 'C:\'
)
GROUP BY b.owner
ORDER BY cents DESC;
